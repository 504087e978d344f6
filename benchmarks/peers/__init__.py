"""The programs that tnet is measured against."""
