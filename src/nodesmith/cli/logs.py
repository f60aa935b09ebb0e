"""The log: one line for each entry, on standard error."""

import logging
import sys
from enum import StrEnum

from nodesmith.text import LONGEST_MESSAGE, shortened

LONGEST_TRACEBACK = 32_000


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def log_errors_only() -> None:
    """Log nothing but errors, for a command whose answer is its output.

    The code that it shares with the controllers would otherwise log as they do.
    """
    configure_logging(LogFormat.TEXT, logging.ERROR)


def configure_logging(log_format: LogFormat, level: int = logging.INFO) -> None:
    import structlog
    from structlog.processors import JSONRenderer, LogfmtRenderer, TimeStamper, add_log_level, format_exc_info
    from structlog.typing import EventDict, Processor

    def escape_controls(_logger: object, _method: str, entry: EventDict) -> EventDict:
        """Escape control characters: messages quote users' text, which must not steer a terminal or forge a line."""
        return {k: repr(v)[1:-1] if isinstance(v, str) and not v.isprintable() else v for k, v in entry.items()}

    def cut_long_text(_logger: object, _method: str, entry: EventDict) -> EventDict:
        for key, value in entry.items():
            text = str(value)
            if (short := shortened(text, LONGEST_TRACEBACK if key == "exception" else LONGEST_MESSAGE)) != text:
                entry[key] = short
        return entry

    stamps: list[Processor] = [add_log_level, TimeStamper(fmt="iso")]
    rendering: list[Processor] = [cut_long_text, JSONRenderer()]
    if log_format is LogFormat.TEXT:
        rendering = [cut_long_text, escape_controls, LogfmtRenderer(key_order=["timestamp", "level", "event"])]
    structlog.configure(
        processors=[*stamps, format_exc_info, *rendering],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    # Below warnings, SDKs log requests, credentials included.
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamps,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, format_exc_info, *rendering],
        )
    )
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[libraries])
