"""Results as sentences and tables, for the terminal and for report.html."""
