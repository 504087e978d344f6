"""Finding recordings, attaching their texts, speakers and labels, and packing them into archives."""
