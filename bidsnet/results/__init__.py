"""What an evaluation shows: its tables, its verdict, and their folder."""
