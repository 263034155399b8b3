// The format of f64, and the constants and series that its functions are made from.
//
// Each series interpolates its function at the Chebyshev points of the range that it names, with
// as few terms as keep its error below that of rounding. A pair is a value and what rounding it
// left over.

const FRACTION_WIDTH_f64 = 52u;
const BIAS_f64 = 1023;
const SIGN_f64 = 0x8000000000000000lu;
const INFINITE_f64 = 0x7FF0000000000000lu;
// The lowest bit of the exponent.
const UNIT_f64 = 0x0010000000000000lu;

// `exp` of a larger magnitude is zero or infinite.
const EXP_RANGE_f64: f64 = 760.0;

// The first part is short enough for its product with any exponent to be exact.
const LN_2_f64 = vec2<f64>(0.6931471805598903, 5.497923018708371e-14);
const LOG10_E_f64 = vec2<f64>(0.4342944819032518, 1.098319650216765e-17);
const TWO_THIRDS_f64 = vec2<f64>(0.6666666666666666, 3.700743415417188e-17);
const HALF_PI_f64 = vec2<f64>(1.5707963267948966, 6.123233995736766e-17);

// Up to this angle, the number of quarter turns has exact products with the first three parts.
const SMALL_ANGLE_f64: f64 = 1000000.0;
const HALF_PI_PARTS_f64 = vec4<f64>(
    1.5707963267341256,
    6.077100506303966e-11,
    2.0222662487111665e-21,
    8.4784276603689e-32,
);

// The binary digits of 2 / pi, from one word before the point.
const TWO_OVER_PI_f64 = array<u64, 20>(
    0x0000000000000000lu, 0xA2F9836E4E441529lu, 0xFC2757D1F534DDC0lu, 0xDB6295993C439041lu,
    0xFE5163ABDEBBC561lu, 0xB7246E3A424DD2E0lu, 0x06492EEA09D1921Clu, 0xFE1DEB1CB129A73Elu,
    0xE88235F52EBB4484lu, 0xE99C7026B45F7E41lu, 0x3991D639835339F4lu, 0x9C845F8BBDF9283Blu,
    0x1FF897FFDE05980Flu, 0xEF2F118B5A0A6D1Flu, 0x6D367ECF27CB09B7lu, 0x4F463F669E5FEA2Dlu,
    0x7527BAC7EBE5F17Blu, 0x3D0739F78A5292EAlu, 0x6BFB5FB11F8D5D08lu, 0x56033046FC7B6BABlu,
);

// (exp(x) - 1 - x) / x^2 for |x| <= 0.35.
fn exp_series_f64(x: f64) -> f64 {
    var sum: f64 = 2.0915433597513566e-09;
    sum = sum * x + 2.5106262550879078e-08;
    sum = sum * x + 2.7557271831538026e-07;
    sum = sum * x + 2.755725286336732e-06;
    sum = sum * x + 2.4801587326990047e-05;
    sum = sum * x + 0.00019841269876840357;
    sum = sum * x + 0.0013888888888883332;
    sum = sum * x + 0.008333333333325551;
    sum = sum * x + 0.04166666666666667;
    sum = sum * x + 0.1666666666666667;
    sum = sum * x + 0.5;
    return sum;
}

// (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5 for x = s^2 <= 0.0295.
fn log_series_f64(x: f64) -> f64 {
    var sum: f64 = 0.11725771221811145;
    sum = sum * x + 0.11705988156500907;
    sum = sum * x + 0.13334813971292003;
    sum = sum * x + 0.15384594791762352;
    sum = sum * x + 0.1818181833699257;
    sum = sum * x + 0.2222222222164882;
    sum = sum * x + 0.2857142857142938;
    sum = sum * x + 0.4;
    return sum;
}

// (sin(s) - s) / s^3 for x = s^2 <= 0.62.
fn sin_series_f64(x: f64) -> f64 {
    var sum: f64 = 1.5917412836707387e-10;
    sum = sum * x - 2.5051121875169608e-08;
    sum = sum * x + 2.755731605459391e-06;
    sum = sum * x - 0.0001984126983666588;
    sum = sum * x + 0.008333333333330887;
    sum = sum * x - 0.16666666666666666;
    return sum;
}

// (cos(s) - 1) / s^2 for x = s^2 <= 0.62.
fn cos_series_f64(x: f64) -> f64 {
    var sum: f64 = -1.1367476269782768e-11;
    sum = sum * x + 2.087587785361131e-09;
    sum = sum * x - 2.7557315510146373e-07;
    sum = sum * x + 2.4801587293531266e-05;
    sum = sum * x - 0.0013888888888880567;
    sum = sum * x + 0.04166666666666664;
    sum = sum * x - 0.5;
    return sum;
}

// (atan(s) - s) / s^3 for x = s^2 <= 1.
fn atan_series_f64(x: f64) -> f64 {
    var sum: f64 = 1.806195461861215e-05;
    sum = sum * x - 0.00019996189377901382;
    sum = sum * x + 0.0010496035084968515;
    sum = sum * x - 0.0034958859739163094;
    sum = sum * x + 0.008368931178450162;
    sum = sum * x - 0.015535152475414177;
    sum = sum * x + 0.023696731580048622;
    sum = sum * x - 0.031277189066996385;
    sum = sum * x + 0.03749486812535247;
    sum = sum * x - 0.04260356632601652;
    sum = sum * x + 0.04737749579527779;
    sum = sum * x - 0.052579733342841106;
    sum = sum * x + 0.05881506877793656;
    sum = sum * x - 0.06666564699289104;
    sum = sum * x + 0.07692298971033217;
    sum = sum * x - 0.09090908590891934;
    sum = sum * x + 0.11111111093490827;
    sum = sum * x - 0.14285714285384132;
    sum = sum * x + 0.1999999999999753;
    sum = sum * x - 0.3333333333333333;
    return sum;
}

// erf(s) / s - 1 for x = s^2 <= 1.
fn erf_series_f64(x: f64) -> f64 {
    var sum: f64 = -7.795898827002142e-10;
    sum = sum * x + 1.3720064546777686e-08;
    sum = sum * x - 1.6208483801871705e-07;
    sum = sum * x + 1.6447424703317362e-06;
    sum = sum * x - 1.492473690741966e-05;
    sum = sum * x + 0.00012055294904839707;
    sum = sum * x - 0.0008548325975389692;
    sum = sum * x + 0.0052239776071164225;
    sum = sum * x - 0.02686617064323777;
    sum = sum * x + 0.11283791670945006;
    sum = sum * x - 0.37612638903183543;
    sum = sum * x + 0.12837916709551256;
    return sum;
}

// erfc(s) exp(s^2) for x = (s - 2.5) / (s + 2.5) and 1 <= s <= 6.
fn erfc_series_f64(x: f64) -> f64 {
    var sum: f64 = -1.587633893127344e-06;
    sum = sum * x - 2.2328516517555215e-06;
    sum = sum * x + 7.499735050763299e-06;
    sum = sum * x + 1.8596747731144528e-05;
    sum = sum * x - 3.4175718896856294e-05;
    sum = sum * x - 0.00012887483134837842;
    sum = sum * x + 0.0002283799633257643;
    sum = sum * x + 0.0008759152875774328;
    sum = sum * x - 0.0026423659518134547;
    sum = sum * x - 0.003993701160123029;
    sum = sum * x + 0.03992253907546523;
    sum = sum * x - 0.12503305237891782;
    sum = sum * x + 0.2517131932174488;
    sum = sum * x - 0.37173673394897294;
    sum = sum * x + 0.2108063640611436;
    return sum;
}
