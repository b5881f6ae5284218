"""The console's table of invoices, with its totals and its export."""
