"""`crbtrack check`: the usual mistakes in a site file, and pictures that show the rest."""
