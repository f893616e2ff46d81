# HunyuanVideo at 540p, tiled in space as Tencent's extractor is: untiled, 129 frames outgrow a GPU.
fps: 24
frames: [17, 33, 65, 97, 129]
buckets: [960x544, 832x624, 720x720, 624x832, 544x960]
spatial_tiling: true
