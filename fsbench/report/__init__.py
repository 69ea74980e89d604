"""What is shown of records. It needs neither images nor torch."""
