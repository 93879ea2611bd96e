# yaml-language-server: $schema=sensorio.schema.json
sensorio: 1
name: xsens
description: Xsens MTi inertial sensors. Each kind of item in an MTData2 message is a table; other messages are counted.
endian: big
layout: packed

framing:
  - &short
    name: Xbus
    sync: fa
    header: [bus: {type: u8, const: 255}, id: u8, length: u8]
    length: {field: length, of: payload, max: 254}
    checksum: {algorithm: sum8, negate: true}
    key: id
  - <<: *short
    header: [bus: {type: u8, const: 255}, id: u8, escape: {type: u8, const: 255}, length: u16]
    length: {field: length, of: payload, max: 2048}

# A real number comes in four formats: 0 is float32, 1 fixed point 12.20, 2 fixed point 16.32 and 3 float64.
types:
  real0: f32
  real1: {type: i32, scale: 2^-20}
  real2: {type: i48, order: CDEFAB, scale: 2^-32} # The fraction is sent before the whole part.
  real3: f64
  celsius0: {type: real0, unit: degC}
  celsius1: {type: real1, unit: degC}
  celsius2: {type: real2, unit: degC}
  celsius3: {type: real3, unit: degC}
  angle0: {type: real0, unit: deg}
  angle1: {type: real1, unit: deg}
  angle2: {type: real2, unit: deg}
  angle3: {type: real3, unit: deg}
  metres0: {type: real0, unit: m}
  metres1: {type: real1, unit: m}
  metres2: {type: real2, unit: m}
  metres3: {type: real3, unit: m}
  speed0: {type: real0, unit: m/s}
  speed1: {type: real1, unit: m/s}
  speed2: {type: real2, unit: m/s}
  speed3: {type: real3, unit: m/s}
  accel0: {type: real0, unit: m/s^2}
  accel1: {type: real1, unit: m/s^2}
  accel2: {type: real2, unit: m/s^2}
  accel3: {type: real3, unit: m/s^2}
  rate0: {type: real0, unit: rad/s}
  rate1: {type: real1, unit: rad/s}
  rate2: {type: real2, unit: rad/s}
  rate3: {type: real3, unit: rad/s}
  flag: {type: u8, bits: 1}
  degrees: {type: i32, scale: 1e-7, unit: deg}
  heading: {type: i32, scale: 1e-5, unit: deg}
  i32_mm: {type: i32, unit: mm}
  u32_mm: {type: u32, unit: mm}
  i32_mm_s: {type: i32, unit: mm/s}
  dop: {type: u16, scale: 0.01, missing: 9999}
  # GNSSPVTData passes on a u-blox solution, with its flags. A 2D fix assumes its height.
  gnss_degrees: {type: degrees, valid_when: &fixed {gnssFixOK: 1, fixType: 1..5}}
  gnss_height: {type: i32_mm, valid_when: &fixed_3d {gnssFixOK: 1, fixType: [1, 3..5]}}
  gnss_speed: {type: i32_mm_s, valid_when: *fixed}
  gnss_date: {type: u8, valid_when: {validDate: 1}}
  gnss_time: {type: u8, valid_when: {validTime: 1}}
  # The sensor knows the date if it has both the time of week (1) and the week (2), or UTC itself (4).
  utc_part: {type: u8, valid_when: &utc_known {validity: 3..7}}

messages:
  MTData2:
    key: 0x36
    # The MTi 10 and 100 series wrap after a day. The 1 and 600 series use all 32 bits.
    time: {field: SampleTimeFine.value, wrap: [864000000, 0x100000000], clock: boot}
    fields:
      - items:
          count: rest
          fields:
            - item: {type: u16, bits: 12, description: The data identifier without its last hex digit}
            - axes: {type: u8, bits: 2, enum: {0: ENU, 1: NED, 2: NWU}}
            - format: {type: u8, bits: 2, enum: {0: float32, 1: fixed 12.20, 2: fixed 16.32, 3: float64}}
            - size: u8
            - _: {type: u8, count: size}
          key: [item, format]
          cases:
            Temperature:
              - {key: [0x081, 0], fields: [value: celsius0]}
              - {key: [0x081, 1], fields: [value: celsius1]}
              - {key: [0x081, 2], fields: [value: celsius2]}
              - {key: [0x081, 3], fields: [value: celsius3]}
            UTCTime:
              key: [0x101, 0]
              fields: [
                ns: {type: u32, unit: ns, valid_when: *utc_known}, year: {type: u16, valid_when: *utc_known},
                month: utc_part, day: utc_part, hour: utc_part, minute: utc_part, second: utc_part,
                _: {union: [flags: u8, validity: {type: u8, bits: 3, bit_order: lsb}]}]
            PacketCounter: {key: [0x102, 0], fields: [value: u16]}
            SampleTimeFine: {key: [0x106, 0], fields: [value: {type: u32, unit: 1/10000 s}]}
            SampleTimeCoarse: {key: [0x107, 0], fields: [value: {type: u32, unit: s}]}
            Quaternion:
              - {key: [0x201, 0], fields: [Q0: real0, Q1: real0, Q2: real0, Q3: real0]}
              - {key: [0x201, 1], fields: [Q0: real1, Q1: real1, Q2: real1, Q3: real1]}
              - {key: [0x201, 2], fields: [Q0: real2, Q1: real2, Q2: real2, Q3: real2]}
              - {key: [0x201, 3], fields: [Q0: real3, Q1: real3, Q2: real3, Q3: real3]}
            RotationMatrix:
              - key: [0x202, 0]
                fields: [a: real0, b: real0, c: real0, d: real0, e: real0, f: real0, g: real0, h: real0, i: real0]
              - key: [0x202, 1]
                fields: [a: real1, b: real1, c: real1, d: real1, e: real1, f: real1, g: real1, h: real1, i: real1]
              - key: [0x202, 2]
                fields: [a: real2, b: real2, c: real2, d: real2, e: real2, f: real2, g: real2, h: real2, i: real2]
              - key: [0x202, 3]
                fields: [a: real3, b: real3, c: real3, d: real3, e: real3, f: real3, g: real3, h: real3, i: real3]
            EulerAngles:
              - {key: [0x203, 0], fields: [X: angle0, Y: angle0, Z: angle0]}
              - {key: [0x203, 1], fields: [X: angle1, Y: angle1, Z: angle1]}
              - {key: [0x203, 2], fields: [X: angle2, Y: angle2, Z: angle2]}
              - {key: [0x203, 3], fields: [X: angle3, Y: angle3, Z: angle3]}
            BaroPressure: {key: [0x301, 0], fields: [value: {type: u32, unit: Pa}]}
            DeltaV:
              - {key: [0x401, 0], fields: [X: speed0, Y: speed0, Z: speed0]}
              - {key: [0x401, 1], fields: [X: speed1, Y: speed1, Z: speed1]}
              - {key: [0x401, 2], fields: [X: speed2, Y: speed2, Z: speed2]}
              - {key: [0x401, 3], fields: [X: speed3, Y: speed3, Z: speed3]}
            Acceleration:
              - {key: [0x402, 0], fields: [X: accel0, Y: accel0, Z: accel0]}
              - {key: [0x402, 1], fields: [X: accel1, Y: accel1, Z: accel1]}
              - {key: [0x402, 2], fields: [X: accel2, Y: accel2, Z: accel2]}
              - {key: [0x402, 3], fields: [X: accel3, Y: accel3, Z: accel3]}
            FreeAcceleration:
              - {key: [0x403, 0], fields: [X: accel0, Y: accel0, Z: accel0]}
              - {key: [0x403, 1], fields: [X: accel1, Y: accel1, Z: accel1]}
              - {key: [0x403, 2], fields: [X: accel2, Y: accel2, Z: accel2]}
              - {key: [0x403, 3], fields: [X: accel3, Y: accel3, Z: accel3]}
            AccelerationHR:
              - {key: [0x404, 0], fields: [X: accel0, Y: accel0, Z: accel0]}
              - {key: [0x404, 1], fields: [X: accel1, Y: accel1, Z: accel1]}
              - {key: [0x404, 2], fields: [X: accel2, Y: accel2, Z: accel2]}
              - {key: [0x404, 3], fields: [X: accel3, Y: accel3, Z: accel3]}
            AltitudeEllipsoid:
              - {key: [0x502, 0], fields: [value: metres0]}
              - {key: [0x502, 1], fields: [value: metres1]}
              - {key: [0x502, 2], fields: [value: metres2]}
              - {key: [0x502, 3], fields: [value: metres3]}
            PositionECEF:
              - {key: [0x503, 0], fields: [X: metres0, Y: metres0, Z: metres0]}
              - {key: [0x503, 1], fields: [X: metres1, Y: metres1, Z: metres1]}
              - {key: [0x503, 2], fields: [X: metres2, Y: metres2, Z: metres2]}
              - {key: [0x503, 3], fields: [X: metres3, Y: metres3, Z: metres3]}
            LatLon:
              - {key: [0x504, 0], fields: [Lat: angle0, Lon: angle0]}
              - {key: [0x504, 1], fields: [Lat: angle1, Lon: angle1]}
              - {key: [0x504, 2], fields: [Lat: angle2, Lon: angle2]}
              - {key: [0x504, 3], fields: [Lat: angle3, Lon: angle3]}
            GNSSPVTData:
              key: [0x701, 0]
              fields:
                - iTOW: {type: u32, unit: ms, valid_when: [{validTime: 1}, {fixType: 2..5}]}
                - year: {type: u16, valid_when: {validDate: 1}}
                - month: gnss_date
                - day: gnss_date
                - hour: gnss_time
                - min: gnss_time
                - sec: gnss_time
                - _: {union: [valid: u8, _: {bit_order: lsb, fields: [validDate: flag, validTime: flag]}]}
                - tAcc: {type: u32, unit: ns, missing: 0xffffffff}
                - nano: {type: i32, unit: ns, valid_when: {validTime: 1}}
                - fixType: u8
                - _:
                    union:
                      - flags: u8
                      - _: {bit_order: lsb, fields: [gnssFixOK: flag, _: {type: u8, bits: 4}, headVehValid: flag]}
                - numSV: u8
                - _: u8
                - lon: gnss_degrees
                - lat: gnss_degrees
                - height: gnss_height
                - hMSL: gnss_height
                - hAcc: {type: u32_mm, valid_when: *fixed}
                - vAcc: {type: u32_mm, valid_when: *fixed_3d}
                - velN: gnss_speed
                - velE: gnss_speed
                - velD: {type: i32_mm_s, valid_when: *fixed_3d}
                - gSpeed: gnss_speed
                - headMot: {type: heading, valid_when: *fixed}
                - sAcc: {type: u32, unit: mm/s, valid_when: *fixed}
                - headAcc: {type: u32, scale: 1e-5, unit: deg, valid_when: *fixed}
                - headVeh: {type: heading, valid_when: {headVehValid: 1}}
                - _: {fields: [gDOP: dop, pDOP: dop, tDOP: dop, vDOP: dop, hDOP: dop, nDOP: dop, eDOP: dop]}
            RateOfTurn:
              - {key: [0x802, 0], fields: [X: rate0, Y: rate0, Z: rate0]}
              - {key: [0x802, 1], fields: [X: rate1, Y: rate1, Z: rate1]}
              - {key: [0x802, 2], fields: [X: rate2, Y: rate2, Z: rate2]}
              - {key: [0x802, 3], fields: [X: rate3, Y: rate3, Z: rate3]}
            DeltaQ:
              - {key: [0x803, 0], fields: [Q0: real0, Q1: real0, Q2: real0, Q3: real0]}
              - {key: [0x803, 1], fields: [Q0: real1, Q1: real1, Q2: real1, Q3: real1]}
              - {key: [0x803, 2], fields: [Q0: real2, Q1: real2, Q2: real2, Q3: real2]}
              - {key: [0x803, 3], fields: [Q0: real3, Q1: real3, Q2: real3, Q3: real3]}
            RateOfTurnHR:
              - {key: [0x804, 0], fields: [X: rate0, Y: rate0, Z: rate0]}
              - {key: [0x804, 1], fields: [X: rate1, Y: rate1, Z: rate1]}
              - {key: [0x804, 2], fields: [X: rate2, Y: rate2, Z: rate2]}
              - {key: [0x804, 3], fields: [X: rate3, Y: rate3, Z: rate3]}
            MagneticField:
              - {key: [0xc02, 0], fields: [X: real0, Y: real0, Z: real0]}
              - {key: [0xc02, 1], fields: [X: real1, Y: real1, Z: real1]}
              - {key: [0xc02, 2], fields: [X: real2, Y: real2, Z: real2]}
              - {key: [0xc02, 3], fields: [X: real3, Y: real3, Z: real3]}
            VelocityXYZ:
              - {key: [0xd01, 0], fields: [X: speed0, Y: speed0, Z: speed0]}
              - {key: [0xd01, 1], fields: [X: speed1, Y: speed1, Z: speed1]}
              - {key: [0xd01, 2], fields: [X: speed2, Y: speed2, Z: speed2]}
              - {key: [0xd01, 3], fields: [X: speed3, Y: speed3, Z: speed3]}
            StatusByte: {key: [0xe01, 0], fields: [value: u8]}
            StatusWord: {key: [0xe02, 0], fields: [value: u32]}
