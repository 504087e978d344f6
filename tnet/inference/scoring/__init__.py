"""Error rates, confusions and detection errors of a network's answers."""
