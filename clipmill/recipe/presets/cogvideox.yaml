# CogVideoX 1.0, which was trained at one size only.
fps: 8
frames: [17, 25, 33, 49]
buckets: [720x480]
