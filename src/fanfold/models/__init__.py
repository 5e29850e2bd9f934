"""What is known about models: windows, prices and token counts."""
