# Wan 2.1 and 2.2 at 480p. Sides are multiples of 32, which Wan 2.2's larger VAE needs.
fps: 16
frames: [17, 33, 49, 65, 81]
buckets: [832x480, 736x544, 640x640, 544x736, 480x832]
