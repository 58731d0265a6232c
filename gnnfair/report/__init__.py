"""Results as sentences and tables, for the terminal and for report.html."""

from gnnfair.report.audits import audit_summary
from gnnfair.report.runs import html, summary
from gnnfair.report.scans import scan_summary

__all__ = ["audit_summary", "html", "scan_summary", "summary"]
