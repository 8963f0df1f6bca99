"""What particular APIs mean by their headers, errors and usage fields."""
