"""Reads the end of an instance's console log, and redacts it: the guest writes it, and boot scripts echo secrets."""

import asyncio
import re
from dataclasses import dataclass, field

from nodesmith.api.machine import Machine
from nodesmith.check.inputs import Inputs
from nodesmith.cloud.provider import CONSOLE_BYTES, ConsoleReader
from nodesmith.insight.clouds import PATIENCE, UNREACHABLE, cause_of, open_clouds
from nodesmith.insight.reader import Reader

LINES = 15
LONGEST_LINE, LONGEST_REPORT = 300, 500
REDACTED = "[redacted]"

ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])")
SECRETS = re.compile(
    r"""
    -----BEGIN\ [A-Z ]{0,30}PRIVATE\ KEY[A-Z ]{0,10}-----(?s:.*?)(-----END\ [A-Z ]{0,50}-----|\Z)
    | (?<![a-z0-9])[a-z0-9]{6}\.[a-z0-9]{16}(?![a-z0-9])  # a bootstrap token
    | \beyJ[\w.-]{20,}  # a JWT
    | \b(AKIA|ASIA)[A-Z0-9]{16}\b
    | (?<=://)[^\s/@:]{1,200}:[^\s/@]{1,200}(?=@)
    """,
    re.VERBOSE,
)
NAMED_SECRET = re.compile(
    r"""(?ix)
    ( (password|passwd|secret|token|credentials?|[-_]key|apikey|key-data|\bsig)["']?[ \t]{0,8}[=:][ \t]{0,8}
    | --[\w-]{0,40}(password|secret|token|key)[ \t]{1,8}
    | \bbearer[ \t]{1,8}
    | \bauthorization:[ \t]{0,8}basic[ \t]{1,8} )
    ("[^"\n]*"|'[^'\n]*'|\S+)
    """
)
ENCODED = re.compile(r"[A-Za-z0-9+/]{40,}={0,2}")
# What the installer's boot script says. A login prompt or the kernel's time may come before it on the line.
BOOT_REPORT = re.compile(r"nodesmith-boot: (.*)")


@dataclass(frozen=True)
class ConsoleLog:
    lines: list[str] = field(default_factory=list)  # the last few
    boot: str = ""  # the boot script's last report, however far back

    @property
    def gave_up(self) -> bool:
        return self.boot.startswith("gave up ")


async def read_console(reader: Reader, machine: Machine) -> ConsoleLog:
    """Return the Machine's console log. It is empty, with a note, if there is none to be had."""
    try:
        async with open_clouds(reader, [machine], Inputs([])) as clouds, asyncio.timeout(PATIENCE):
            provider = clouds.provider_of(machine)
            if not isinstance(provider, ConsoleReader):
                reader.note("this cloud offers no console log")
                return ConsoleLog()
            log = await provider.console(machine)
    except UNREACHABLE as error:
        reader.note(f"cannot read the console log: {cause_of(error)}")
        return ConsoleLog()
    if not (lines := tail(log)):
        reader.note("the console log is empty so far")
    return ConsoleLog(lines, boot_report(log))


def tail(log: str) -> list[str]:
    lines = [line.rstrip().expandtabs()[:LONGEST_LINE] for line in _redacted(log).splitlines() if line.strip()]
    return lines[-LINES:]


def boot_report(log: str) -> str:
    reports = BOOT_REPORT.findall(_redacted(log))
    return str(reports[-1]).strip()[:LONGEST_REPORT] if reports else ""


def _redacted(log: str) -> str:
    """Return the log without escape sequences and secrets.

    Secrets go before anything is cut, so that no part of one is left unrecognised.
    """
    if len(log.encode(errors="replace")) >= CONSOLE_BYTES:
        # The cloud may have cut it already, so its first line may begin in the middle of a secret.
        log = log[-CONSOLE_BYTES:].partition("\n")[2]
    text = SECRETS.sub(REDACTED, ESCAPES.sub("", log))
    return ENCODED.sub(_unless_a_path, NAMED_SECRET.sub(rf"\1{REDACTED}", text))


def _unless_a_path(match: re.Match[str]) -> str:
    """Redact a match that looks like Base64, which has many capitals.

    Paths and hashes help the reader, and have next to none.
    """
    return REDACTED if sum(map(str.isupper, match[0])) * 8 > len(match[0]) else match[0]
