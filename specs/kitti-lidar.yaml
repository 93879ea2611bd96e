# yaml-language-server: $schema=sensorio.schema.json
sensorio: 1
name: kitti-lidar
description: A KITTI Velodyne scan (.bin). x is forward, y left and z up.
endian: little
layout: packed
fields:
  - x: {type: f32, unit: m}
  - y: {type: f32, unit: m}
  - z: {type: f32, unit: m}
  - reflectance: {type: f32, range: [0, 1]}
points: {xyz: [x, y, z], frame: lidar}
