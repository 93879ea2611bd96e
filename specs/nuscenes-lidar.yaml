# yaml-language-server: $schema=sensorio.schema.json
sensorio: 1
name: nuscenes-lidar
description: A nuScenes lidar sweep (.pcd.bin, which is no PCD file). x is right, y forward and z up.
endian: little
layout: packed
fields:
  - x: {type: f32, unit: m}
  - y: {type: f32, unit: m}
  - z: {type: f32, unit: m}
  - intensity: {type: f32, range: [0, 255]}
  - ring: f32
points: {xyz: [x, y, z], frame: LIDAR_TOP}
