#include <stdint.h>

typedef enum { PARKED, DRIVING } imu_mode_t;

/* What the firmware appends to imu.bin, 100 times a second. */
typedef struct {
    uint32_t t;       // GPS time of week, in ms
    int16_t accel[3]; // 0.005 m/s^2 a count
    imu_mode_t mode;
    int16_t temp;     // 0.01 degC a count
} imu_sample_t;
