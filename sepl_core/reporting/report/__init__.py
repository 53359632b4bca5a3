"""The report for an ethics board or a journal."""
