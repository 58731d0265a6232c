"""Results as sentences and tables, for the terminal and for report.html."""

from gnnfair.report.audits import audit_summary
from gnnfair.report.data import data_summary, preparation_summary
from gnnfair.report.runs import summary
from gnnfair.report.scans import scan_summary

__all__ = ["audit_summary", "data_summary", "preparation_summary", "scan_summary", "summary"]
