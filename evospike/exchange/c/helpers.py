"""The few functions that a file may need, so that it links without a maths library.

Each comes with the names of those that it calls. `@` stands for the file's prefix.
"""

_UNPACK = """
/* A low-bit weight. Each takes `bits` bits, the lowest first, and counts from the lowest level. */
static float @unpack(const uint8_t *packed, uint32_t index, unsigned bits, float scale) {
    const uint32_t bit = index * bits;
    const unsigned pair = packed[bit / 8] | (unsigned)packed[bit / 8 + 1] << 8;
    const int stored = (int)(pair >> bit % 8 & ((1u << bits) - 1));
    return (float)(stored - ((1 << (bits - 1)) - 1)) * scale;
}
"""

_CLIP = """
static float @clip(float x, float low, float high) {
    return x < low ? low : x > high ? high : x;
}
"""

_HIGHEST = """
/* The number of the first of the highest outputs, among those that are legal if any is. */
static int @highest(const float *output, int count, const uint8_t *legal) {
    int best = -1;
    for (int n = 0; n < count; n++) {
        if ((!legal || legal[n]) && (best < 0 || output[n] > output[best])) best = n;
    }
    return best < 0 ? 0 : best;
}
"""

_ABS = """
static float @abs(float x) {
    return x < 0.0f ? -x : x;
}
"""

_FLOOR = """
static float @floor(float x) {
    if (!(x > -8388608.0f && x < 8388608.0f)) return x; /* It is whole already, or NaN. */
    const float whole = (float)(int32_t)x;
    return whole > x ? whole - 1.0f : whole;
}
"""

_SQRT = """
/* Newton's method, which comes down on the root from above. */
static float @sqrt(float x) {
    if (!(x > 0.0f)) return x == 0.0f ? x : (x - x) / (x - x); /* Below zero it is NaN. */
    double root = x > 1.0f ? x : 1.0f, before;
    do {
        before = root;
        root = 0.5 * (root + x / root);
    } while (root < before);
    return (float)before;
}
"""

_EXP = """
/* 2 to a whole power, times a short series for what is left. */
static float @exp(float x) {
    if (!(x > -104.0f)) return x < 0.0f ? 0.0f : x; /* NaN stays NaN. */
    if (x > 89.0f) x = 89.0f; /* The result is infinite from here on. */
    int power = (int)(x * 1.442695f + (x < 0.0f ? -0.5f : 0.5f));
    const float rest = x - (float)power * 0.693359375f + (float)power * 2.1219444e-4f;
    float result = 1.0f;
    for (int term = 7; term > 0; term--) result = 1.0f + result * rest / (float)term;
    for (; power > 0; power--) result *= 2.0f;
    for (; power < 0; power++) result *= 0.5f;
    return result;
}
"""

_TANH = """
static float @tanh(float x) {
    const float square = x * x;
    if (!(square < 0.06f)) return 1.0f - 2.0f / (@exp(2.0f * x) + 1.0f);
    /* Near zero, that formula would lose its digits. */
    const float tail = 2.0f / 15 + square * (square * (62.0f / 2835) - 17.0f / 315);
    return x + x * square * (square * tail - 1.0f / 3);
}
"""

HELPERS: dict[str, tuple[str, ...]] = {
    "unpack": (_UNPACK,),
    "clip": (_CLIP,),
    "highest": (_HIGHEST,),
    "abs": (_ABS,),
    "floor": (_FLOOR,),
    "sqrt": (_SQRT,),
    "exp": (_EXP,),
    "tanh": (_TANH, "exp"),
}
