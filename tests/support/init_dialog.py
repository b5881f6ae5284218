"""Answers the questions of `postroom init`, for a mailbox on Dovecot."""

from email.message import EmailMessage
from email.policy import SMTP

from tests.support.services.dovecot import ADDRESS

PASSWORD = "Password (hidden): "


def mail(name, text):
    message = EmailMessage(SMTP)
    message["From"], message["Subject"] = "billing@supplier.example", name
    message.add_attachment(text.encode(), "text", "plain", filename=f"{name}.txt")
    return message.as_bytes()


def name_server(terminal, port):
    terminal.answer("Mail address: ", ADDRESS)
    terminal.answer("IMAP server: ", "127.0.0.1")
    terminal.answer("Port [993]: ", port)


def log_in(terminal, dovecot):
    name_server(terminal, dovecot.tls_port)
    terminal.answer(PASSWORD, dovecot.password)
    terminal.answer("Certificate file: ", dovecot.ca_file)
    terminal.answer(PASSWORD, dovecot.password)


def choose_mail(terminal, since="", bodies=""):
    terminal.answer("Go back [30 days]: ", since)
    terminal.answer("without attachments? [y/N]: ", bodies)


def wait_for_mail(terminal):
    """On a slow machine, `init` offers to go on before all mail is in."""
    while terminal.expect("Done: ", "Keep waiting? [y/N]: ") != "Done: ":
        terminal.type("y\n")


def finish(terminal):
    """Declines a client. The service is not offered, because the terminal's PATH has no service manager."""
    terminal.answer("Client, or Enter to go on: ")
    terminal.expect("Postroom is set up")
    assert terminal.wait() == 0
