"""The IMAP hosts of the big mail providers, and how to get a password for each.

A password is sent to the host that is found here, so a domain has to match exactly. No host is derived from a domain.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class KnownProvider:
    name: str
    host: str | None  # takes TLS on port 993; None if the user has to name the server
    domains: str  # separated by spaces
    advice: str  # how to get a password or, with `oauth_command`, what to do instead
    oauth_command: str | None = None  # set if the provider takes no password; `{address}` stands for the address


_GMX_ADVICE = (
    "In the mail settings on the web, allow access by POP3 and IMAP. "
    "With two-factor authentication, also create an application-specific password."
)

KNOWN_PROVIDERS = (
    KnownProvider(
        "Gmail",
        "imap.gmail.com",
        "gmail.com googlemail.com",
        "Turn on 2-Step Verification, and create an app password at https://myaccount.google.com/apppasswords. "
        "Enter its 16 letters without spaces. If a work account has no such page, it needs OAuth: "
        "see `postroom connect gmail --help`.",
    ),
    KnownProvider(
        "iCloud",
        "imap.mail.me.com",
        "icloud.com me.com mac.com",
        "Turn on two-factor authentication. At https://appleid.apple.com, open Sign-In and Security, then "
        "App-Specific Passwords. If the login is refused, use the part of your address before the @ as the login name.",
    ),
    KnownProvider(
        "Fastmail",
        "imap.fastmail.com",
        "fastmail.com fastmail.fm",
        "In Settings, open Privacy & Security, then Manage app passwords and access. Create an app password with "
        "access to mail. The Basic plan has no IMAP.",
    ),
    KnownProvider(
        "Yahoo",
        "imap.mail.yahoo.com",
        "yahoo.com ymail.com rocketmail.com yahoo.co.uk yahoo.de yahoo.es yahoo.fr yahoo.it yahoo.com.au yahoo.com.br",
        "On the Account Security page, under External connections, choose Create app password.",
    ),
    KnownProvider(
        "AOL",
        "imap.aol.com",
        "aol.com aim.com aol.co.uk aol.de aol.fr",
        "On the Account Security page, generate an app password.",
    ),
    KnownProvider("GMX", "imap.gmx.net", "gmx.net gmx.de gmx.at gmx.ch", _GMX_ADVICE),
    KnownProvider("GMX", "imap.gmx.com", "gmx.com gmx.us gmx.co.uk gmx.es gmx.fr", _GMX_ADVICE),
    KnownProvider(
        "WEB.DE",
        "imap.web.de",
        "web.de",
        f"{_GMX_ADVICE} If the login is refused, use the part of your address before the @ as the login name.",
    ),
    KnownProvider(
        "Proton Mail",
        None,
        "proton.me protonmail.com protonmail.ch pm.me",
        "IMAP needs Proton Mail Bridge on this computer. Use the server, port and password that Bridge shows, "
        "and export its certificate.",
    ),
    KnownProvider(
        "Microsoft",
        "outlook.office365.com",
        "outlook.com hotmail.com live.com msn.com outlook.de outlook.es outlook.fr outlook.it outlook.jp "
        "hotmail.ca hotmail.co.uk hotmail.de hotmail.es hotmail.fr hotmail.it "
        "live.ca live.co.uk live.com.au live.de live.fr live.it live.nl",
        "In the Microsoft Entra admin center, open App registrations, and register an app for your kind of account. "
        "Add the platform Mobile and desktop applications, with the redirect URI http://localhost, and the delegated "
        "Graph permission Mail.Read. Note the client id. A work account also needs --tenant, with the directory id.",
        oauth_command="postroom connect outlook {address} --client-id CLIENT_ID",
    ),
)


def provider_of_address(address: str) -> KnownProvider | None:
    domain = address.rpartition("@")[2].lower()
    return next((each for each in KNOWN_PROVIDERS if domain in each.domains.split()), None)


def provider_of_host(host: str) -> KnownProvider | None:
    """Finds the provider of an address at a company's own domain, once the user has named its server."""
    return next((each for each in KNOWN_PROVIDERS if each.host == host.lower().removesuffix(".")), None)
