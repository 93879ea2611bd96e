sensorio: 1
name: imu
endian: little
layout: arm
fields:
  - t: {type: u32, unit: ms}
  - accel: {type: i16, count: 3, scale: 0.005, unit: m/s^2}
  - mode: {type: u8, enum: {0: parked, 1: driving}}
  - temp: {type: i16, scale: 0.01, unit: degC, missing: -32768, range: [-40, 125]}
time: {field: t, wrap: 604800000, clock: gps-week}
