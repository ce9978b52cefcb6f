"""Who is analysed: their labels, columns, relatives and features."""
