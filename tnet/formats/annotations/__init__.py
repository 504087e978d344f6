"""Files that say what is in recordings and when. `table.py` lists the formats."""
