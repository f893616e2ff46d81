"""Video training datasets: the library that builds and reads them, with no Beam."""
