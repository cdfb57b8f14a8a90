"""The study as one self-contained HTML page."""

from mcf.report.page import write_report

__all__ = ["write_report"]
