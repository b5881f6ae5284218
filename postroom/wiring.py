"""Constructs and connects all components. Each one is built, and its libraries are imported, on first use."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pipeline.errors import InvalidArgument, Unavailable
from pipeline.library import Library
from pipeline.library.document.rendering import Renderer
from pipeline.sandbox import Sandbox
from pipeline.settings import Settings
from pipeline.store.catalog.database import Catalog
from pipeline.store.catalog.tables.job_table import Lane
from pipeline.store.catalog.tables.sequencer import feed_id
from pipeline.store.objects.blob_cache import BlobCache
from pipeline.store.objects.content import Store
from pipeline.store.objects.folder import FolderBucket
from pipeline.store.objects.links import LocalLinks, ServerAddress
from pipeline.store.secrets.file_passwords import FilePasswords
from pipeline.store.secrets.vault import Vault
from pipeline.store.spool import Spool
from postroom.process_lock import ProcessLock

if TYPE_CHECKING:
    from pipeline.actions.access.console_sessions import ConsoleSessions
    from pipeline.actions.access.ibans import AcceptedIbans
    from pipeline.actions.access.key_rotation import KeyRotation
    from pipeline.actions.access.passwords import Passwords
    from pipeline.actions.access.tokens import Tokens
    from pipeline.actions.downloads import Downloads
    from pipeline.actions.guard import Guard
    from pipeline.actions.mailboxes import Mailboxes
    from pipeline.actions.mailboxes.guarded import GuardedMailboxes
    from pipeline.actions.organize.organizing import Organizing
    from pipeline.actions.retry import Retries
    from pipeline.actions.rules import Rules
    from pipeline.actions.send.mailer import Mailer
    from pipeline.actions.tagging.tags import Tags
    from pipeline.actions.uploads import Uploads
    from pipeline.jobs.context import JobContext
    from pipeline.jobs.embedding.backlog import EmbeddingBacklog
    from pipeline.jobs.providers.connections import Connections
    from pipeline.jobs.providers.notifications import Notifications
    from pipeline.jobs.queue.broker import Broker
    from pipeline.jobs.queue.sweeper import Sweeper
    from pipeline.jobs.queue.worker import Worker
    from pipeline.search.engines.protocol import Engine
    from pipeline.search.index.background import BackgroundIndexer
    from pipeline.search.index.search_index import SearchIndex
    from pipeline.search.meaning.model_loader import ModelLoader
    from pipeline.store.catalog.rule_actions import RuleActions
    from pipeline.store.objects.s3 import S3Bucket
    from pipeline.store.secrets.key_file import KeyFile


class Program:
    """The components of one Postroom process. Leaving its `with` block closes those that were opened."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.serve_lock = ProcessLock(settings.home, "serve")
        self.mcp_lock = ProcessLock(settings.home, "mcp")
        self.before_creating_link: Callable[[], None] = lambda: None
        self._wake: Callable[[], None] = lambda: None
        self.spool = Spool(settings.home / "spool")
        self._exit_stack = ExitStack()
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidArgument(f"POSTROOM_HOME ({settings.home}) cannot be a folder: {error.strerror}.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @cached_property
    def catalog(self) -> Catalog:
        url = self.settings.database_url
        catalog = Catalog(url) if url else Catalog.in_folder(self.settings.home)
        self._exit_stack.callback(catalog.close)
        return catalog

    @cached_property
    def index(self) -> SearchIndex:
        from pipeline.search.index.search_index import SearchIndex

        return SearchIndex(self.catalog, self._search_engine, lambda: self.serve_lock.url() is not None)

    @property
    def _has_index_per_machine(self) -> bool:
        return self.settings.on_postgresql and not self.settings.search_url

    def purge_own_index(self) -> None:
        """A command that applied another machine's erasure calls it, since no service may run here to do it."""
        if self._has_index_per_machine and "index" in vars(self) and self.index.was_written:
            with suppress(Unavailable):
                if self.index.needs_purge():
                    self.index.purge(seconds=0)

    def indexer(self) -> BackgroundIndexer:
        from pipeline.search.index.background import BackgroundIndexer

        return BackgroundIndexer(self.index, purges=self._has_index_per_machine)

    def _search_engine(self) -> Engine:
        if url := self.settings.search_url:
            from pipeline.search.engines.opensearch import OpenSearchEngine

            return self._exit_stack.enter_context(closing(OpenSearchEngine(url, feed_id(self.catalog))))
        from pipeline.search.engines.tantivy import TantivyEngine

        return TantivyEngine(self.settings.home / "index")

    @cached_property
    def embedding_model(self) -> ModelLoader | None:
        """None if search by meaning is off."""
        from pipeline.search.meaning.model_loader import ModelLoader

        return ModelLoader(self.settings.embedding_model, self.settings.home) if self.settings.semantic else None

    @cached_property
    def embedding_backlog(self) -> EmbeddingBacklog | None:
        from pipeline.jobs.embedding.backlog import EmbeddingBacklog

        return EmbeddingBacklog(self.catalog, self.embedding_model) if self.embedding_model else None

    @cached_property
    def key_file(self) -> KeyFile | None:
        """The key file in the home folder, or None if POSTROOM_SECRET_KEY is set."""
        from pipeline.store.secrets.key_file import KeyFile

        if self.settings.secret_key:
            return None
        if self.settings.on_postgresql:
            raise InvalidArgument(
                "PostgreSQL needs POSTROOM_SECRET_KEY, the same for every process. "
                "Use the content of secret.key if you have one, or else `openssl rand -hex 32`."
            )
        file = KeyFile(self.settings.home / "secret.key")
        file.ensure()
        return file

    @cached_property
    def vault(self) -> Vault:
        _ = self.key_file  # a missing key is reported now, before any work starts
        return Vault(self._secret_keys)

    @cached_property
    def _file_passwords(self) -> FilePasswords:
        return FilePasswords(self.catalog, Vault(self._secret_keys))  # the key is read only if a password is used

    def _secret_keys(self) -> list[str]:
        settings, file = self.settings, self.key_file
        configured = [key.get_secret_value() for key in (settings.secret_key, settings.previous_secret_key) if key]
        return file.keys() + configured if file else configured

    @cached_property
    def bucket(self) -> FolderBucket | S3Bucket:
        if self.settings.store_url is None:
            return FolderBucket(self.settings.home / "store")
        from pipeline.store.objects.s3 import S3Bucket

        return S3Bucket(self.settings.store_url, self.settings.s3_public_url)

    @cached_property
    def store(self) -> Store:
        if self.settings.store_url is None:
            return Store(self.bucket)
        cache = BlobCache(self.bucket, self.settings.home / "cache")
        self._exit_stack.enter_context(cache.expiring())
        return Store(self.bucket, cache)

    @cached_property
    def local_links(self) -> LocalLinks:
        """The secret key is loaded only to sign or check a link, so read-only commands work without it."""
        return LocalLinks(Vault(self._secret_keys), self._link_server)

    def _link_server(self) -> ServerAddress:
        self.before_creating_link()
        if url := self.serve_lock.url():
            return ServerAddress(self.settings.public_url or url)
        return ServerAddress(url) if (url := self.mcp_lock.url()) else self.server_address()

    def server_address(self) -> ServerAddress:
        """Where `serve` answers or, while it is down, where it last did."""
        if url := self.serve_lock.url():
            return ServerAddress(self.settings.public_url or url)
        stopped = ServerAddress.stopped(self.serve_lock.last_url())
        if public_url := self.settings.public_url:
            # With a shared database, a `serve` that has another home folder may answer at the public URL.
            return ServerAddress(public_url, None if self.settings.database_url else stopped.start_command)
        return stopped

    @cached_property
    def library(self) -> Library:
        links = self.local_links if isinstance(self.bucket, FolderBucket) else self.bucket
        sandbox = self._exit_stack.enter_context(Sandbox(self.settings.limits))
        renderer = Renderer(self.store, self.spool, sandbox, self._file_passwords)
        return Library(self.catalog, lambda: self.index, self.store, links, renderer, self.embedding_model)

    @cached_property
    def guard(self) -> Guard:
        from pipeline.actions.guard import Guard

        return Guard(self.catalog, self.settings)

    @cached_property
    def downloads(self) -> Downloads:
        from pipeline.actions.downloads import Downloads

        folder = self.settings.download_dir or Path("downloads")
        return Downloads(self.library, self.guard, self.settings.home / folder.expanduser())

    @cached_property
    def uploads(self) -> Uploads:
        from pipeline.actions.uploads import Uploads

        return Uploads(self.settings, self.catalog, self.guard, self._job_context, self.wake_workers, self._link_server)

    @cached_property
    def sending(self) -> Mailer:
        from pipeline.actions.send.mailer import Mailer

        return Mailer(self.catalog, self.library, self.guard, self.connections, self.spool, self.settings)

    @cached_property
    def tags(self) -> Tags:
        from pipeline.actions.tagging.tags import Tags

        return Tags(self.catalog, self.bucket, self.guard, self.settings)

    @cached_property
    def organizing(self) -> Organizing:
        from pipeline.actions.organize.organizing import Organizing

        return Organizing(self.catalog, self.guard, self.connections, self.settings)

    @cached_property
    def tokens(self) -> Tokens:
        from pipeline.actions.access.tokens import Tokens

        return Tokens(self.catalog, self.guard)

    @cached_property
    def sign_ins(self) -> ConsoleSessions:
        from pipeline.actions.access.console_sessions import ConsoleSessions

        return ConsoleSessions(self.catalog)

    @cached_property
    def retries(self) -> Retries:
        from pipeline.actions.retry import Retries

        return Retries(self.catalog, self.guard, self.wake_workers)

    @cached_property
    def rules(self) -> Rules:
        from pipeline.actions.rules import Rules

        return Rules(self.catalog, self.vault, self.guard, self.settings)

    @cached_property
    def passwords(self) -> Passwords:
        from pipeline.actions.access.passwords import Passwords

        return Passwords(self.catalog, self.vault, self.guard, self.wake_workers)

    @cached_property
    def ibans(self) -> AcceptedIbans:
        from pipeline.actions.access.ibans import AcceptedIbans

        return AcceptedIbans(self.catalog)

    @cached_property
    def rotation(self) -> KeyRotation:
        from pipeline.actions.access.key_rotation import KeyRotation

        return KeyRotation(self.catalog, self.vault)

    def console_url(self) -> str | None:
        """Returns None if no public URL is set and no `serve` is running."""
        return self.settings.public_url or self.serve_lock.url()

    def sign_in_link(self, base: str) -> str:
        return f"{base}/login?code={self.sign_ins.new_code()}"

    @cached_property
    def mailboxes(self) -> Mailboxes:
        from pipeline.actions.mailboxes import Mailboxes

        return Mailboxes(self.catalog, self.vault, self.connections)

    @cached_property
    def guarded_mailboxes(self) -> GuardedMailboxes:
        from pipeline.actions.mailboxes.guarded import GuardedMailboxes

        return GuardedMailboxes(self.mailboxes, self.guard, self.settings, self.wake_workers)

    @cached_property
    def connections(self) -> Connections:
        from pipeline.jobs.providers.connections import Connections

        return Connections(self.catalog, self.vault, self.settings)

    @cached_property
    def broker(self) -> Broker:
        from pipeline.jobs.queue.broker import Broker

        return Broker(self.settings.broker_url)

    @cached_property
    def notifications(self) -> Notifications:
        from pipeline.jobs.providers.notifications import Notifications

        return Notifications(self.catalog, self.vault, self.wake_workers)

    def wake_workers(self) -> None:
        """Call it after a commit that made a job due. In a command, it does nothing, and a sweeper finds the job."""
        self._wake()

    def worker(self, lanes: Collection[Lane] = tuple(Lane)) -> Worker:
        from pipeline.jobs.queue.worker import Worker

        worker = Worker(self._job_context(), lanes)
        self._exit_stack.callback(worker.close)
        return worker

    @cached_property
    def job_context(self) -> JobContext:
        """The context for requests that do a job's work themselves, as an erasure does."""
        return self._job_context()

    def _job_context(self) -> JobContext:
        from pipeline.extract.ocr import engine_version
        from pipeline.jobs.context import JobContext

        return JobContext(
            settings=self.settings,
            catalog=self.catalog,
            store=self.store,
            index=self.index,
            spool=self.spool,
            sandbox=self._exit_stack.enter_context(Sandbox(self.settings.limits)),
            ocr_sandbox=Sandbox(self.settings.limits, idle_seconds=20),
            ocr_engine=engine_version() if self.settings.ocr else None,
            embedding_backlog=self.embedding_backlog,
            connections=self.connections,
            passwords=self._file_passwords,
            run_rule_action=self._run_rule_action,
            wake_workers=self.wake_workers,
        )

    def _run_rule_action(self, rule_name: str, actions: RuleActions, subject: str) -> None:
        from pipeline.actions.tagging.rule_steps import run_rule_step

        run_rule_step(self.tags, self.organizing, rule_name, actions, subject)

    def listening(self) -> AbstractContextManager[None]:
        """Runs the listeners for IMAP IDLE and Pub/Sub pull."""
        from pipeline.jobs.providers.listeners import Listeners

        return Listeners(self.catalog, self.connections, self.notifications, self.settings).running()

    def working(
        self, lanes: Collection[Lane] = tuple(Lane), on_exit: Callable[[], None] = lambda: None
    ) -> AbstractContextManager[None]:
        """Runs a worker in this process."""
        from pipeline.jobs.queue.service import working

        # A worker on Redis serves no search, so it has no use for an index on its own machine.
        indexer = self.indexer() if self.settings.search_url or not self.settings.broker_url else None
        return working(self.worker(lanes), self.broker, self._sweeper(), indexer, on_exit)

    @contextmanager
    def handing_over_jobs(self) -> Iterator[None]:
        """Sends this process's new jobs to the workers on Redis or, without a broker, to a worker that it starts."""
        from pipeline.jobs.embedding.background import keeping_model_loaded
        from postroom.embedded_worker import EmbeddedWorker

        with ExitStack() as stack:
            if not (self.settings.broker_url and self.settings.search_url):
                child = EmbeddedWorker(self.settings)
                self._wake = child.wake
                stack.enter_context(child.supervising())
            if self.settings.broker_url:
                stack.enter_context(self._sweeper().running())
                if self.embedding_model:  # queries need the model here, and the workers may be on other machines
                    stack.enter_context(keeping_model_loaded(self.embedding_model))
            yield

    def _sweeper(self) -> Sweeper:
        from pipeline.jobs.queue.sweeper import Sweeper

        sweeper = Sweeper(self.catalog, self.broker, self.notifications)
        self._wake = sweeper.wake
        return sweeper
