sensorio: 1
name: press
plc: {protocol: modbus, addressing: modicon, order: ABCD, unit_id: 1, every: 100ms}
tags:
  - pressure: {address: 40001, type: REAL, unit: bar, range: [0, 250]}
  - strokes: {address: 40003, type: DINT, order: CDAB}
  - oil: {address: 30010, type: INT, scale: 0.1, unit: degC, missing: -32768}
  - running: {address: 00001, type: BOOL}
