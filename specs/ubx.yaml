# yaml-language-server: $schema=sensorio.schema.json
sensorio: 1
name: ubx
description: u-blox receivers. NMEA sentences and RTCM 3 frames in the same stream are counted.
endian: little
layout: packed

framing:
  - name: UBX
    sync: b5 62
    header: [class: u8, id: u8, length: u16]
    length: {field: length, of: payload}
    checksum: {algorithm: fletcher8, from: class}
    key: [class, id]
  - &nmea
    name: NMEA
    sync: "24" # $
    peek: [address: {type: char, count: 8}]
    length: {until: 2a} # *
    checksum: {algorithm: xor8, hex: true}
    trailer: 0d 0a
    key: address
  - <<: *nmea # Terminal programs drop the carriage return.
    trailer: 0a
  - name: RTCM3
    sync: d3
    endian: big
    header:
      - reserved: {type: u8, bits: 6, const: 0}
      - length: {type: u16, bits: 10}
    peek: [type: {type: u16, bits: 12}]
    length: {field: length, of: payload}
    checksum: {algorithm: crc-24q, from: sync}
    key: type

# Applies to every message that has an iTOW.
time: {field: iTOW, wrap: 604800000, clock: gps-week}

types:
  tow: {type: u32, unit: ms, description: GPS time of week}
  dop: {type: u16, scale: 0.01}

messages:
  NAV-DOP:
    key: [0x01, 0x04]
    description: Dilution of precision
    fields: [iTOW: tow, gDOP: dop, pDOP: dop, tDOP: dop, vDOP: dop, hDOP: dop, nDOP: dop, eDOP: dop]
