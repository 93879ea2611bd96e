# yaml-language-server: $schema=sensorio.schema.json
sensorio: 1
name: sio
description: The frames of a capture file. docs/formats/capture-format.md describes their payloads.
endian: little
layout: packed
framing:
  sync: f5 53
  header: [kind: u8, id: u32, length: u32]
  length: {field: length, of: payload}
  checksum: {algorithm: crc-32, from: kind}
  key: kind
messages:
  start: {key: 0, description: The format and its version}
  spec: {key: 1, description: A spec}
  layout: {key: 2, description: The requests of a kind of poll}
  poll: {key: 3, description: The replies of one poll, fields: [time: {type: i64, unit: ns}]}
  event: {key: 4, description: Something that a reader should know}
  stream: {key: 5, description: A sensor and its spec}
  piece: {key: 6, description: One datagram or one read of a serial port, fields: [time: {type: i64, unit: ns}]}
