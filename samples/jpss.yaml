sensorio: 1
name: jpss
extends: ccsds
description: The attitude and ephemeris packet of the JPSS-1 satellite
types:
  days: {type: u16, unit: d}
  ms: {type: u32, unit: ms}
  us: {type: u16, unit: us}
  position: {type: f32, unit: m}
  velocity: {type: f32, unit: m/s}
messages:
  geolocation:
    key: 11
    time: {fields: [DOY, MSEC, USEC], epoch: 1958-01-01}
    fields: [
      DOY: days, MSEC: ms, USEC: us, ADAESCID: u8,
      ADAET1DAY: days, ADAET1MS: ms, ADAET1US: us,
      ADGPSPOSX: position, ADGPSPOSY: position, ADGPSPOSZ: position,
      ADGPSVELX: velocity, ADGPSVELY: velocity, ADGPSVELZ: velocity,
      ADAET2DAY: days, ADAET2MS: ms, ADAET2US: us,
      ADCFAQ1: f32, ADCFAQ2: f32, ADCFAQ3: f32, ADCFAQ4: f32,
    ]
