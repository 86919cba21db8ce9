//! Numbers as text, without the formatting machinery, which would take most of `script`'s time.

use oxperf_base::{Address, Nanos};

#[inline]
pub fn pad(out: &mut Vec<u8>, count: usize) {
    const USUAL: usize = 32;
    let end = out.len() + count;
    // A copy of a known size needs no call.
    out.extend_from_slice(&[b' '; USUAL]);
    out.resize(end, b' ');
}

#[inline]
pub fn right_aligned(out: &mut Vec<u8>, text: &[u8], width: usize) {
    pad(out, width.saturating_sub(text.len()));
    out.extend_from_slice(text);
}

#[inline]
pub fn decimal(out: &mut Vec<u8>, value: u64, width: usize) {
    append_decimal(out, value, width, b' ');
}

/// A process or thread id, which is -1 where it is unknown.
#[inline]
pub fn id(out: &mut Vec<u8>, signed: i32, width: usize) {
    match u64::try_from(signed) {
        Ok(value) => decimal(out, value, width),
        Err(_) => right_aligned(out, signed.to_string().as_bytes(), width),
    }
}

#[inline]
pub fn zero_filled(out: &mut Vec<u8>, value: u64, width: usize) {
    append_decimal(out, value, width, b'0');
}

/// Eight digits, worked out side by side in one word.
#[inline]
fn hex_half(value: u32) -> u64 {
    let mut nibbles = u64::from(value);
    nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
    nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
    nibbles = (nibbles | nibbles << 4) & 0x0f0f_0f0f_0f0f_0f0f;
    let letters = (nibbles + 0x0606_0606_0606_0606) >> 4 & 0x0101_0101_0101_0101;
    nibbles + 0x3030_3030_3030_3030 + letters * u64::from(b'a' - b'0' - 10)
}

/// Like `%16lx`.
#[inline]
pub fn address(out: &mut Vec<u8>, value: Address) {
    out.extend_from_slice(&address_digits(value));
}

pub fn address_digits(Address(value): Address) -> [u8; 16] {
    let digits = u128::from(hex_half((value >> 32) as u32)) << 64 | u128::from(hex_half(value as u32));
    let leading = !(u128::MAX >> (8 * ((value | 1).leading_zeros() / 4)));
    // A blank is a zero without bit 4.
    (digits ^ leading & u128::from_ne_bytes([0x10; 16])).to_be_bytes()
}

/// Like `%5lu.%06lu`, or with nine digits after the point.
#[inline]
pub fn time(out: &mut Vec<u8>, Nanos(nanoseconds): Nanos, is_precise: bool) {
    decimal(out, nanoseconds / 1_000_000_000, 5);
    out.push(b'.');
    let fraction = nanoseconds % 1_000_000_000;
    if is_precise { zero_filled(out, fraction, 9) } else { zero_filled(out, fraction / 1000, 6) }
}

/// Seconds, with six digits after the point.
pub fn seconds(Nanos(nanoseconds): Nanos) -> String {
    format!("{}.{:06}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000 / 1000)
}

/// For the formatter to round.
pub fn milliseconds(time: Nanos) -> f64 {
    time.0 as f64 / 1e6
}

/// The eight digits of a number below 10^8, the first in the lowest byte, worked out side by side in one word.
#[inline]
fn eight_digits(value: u64) -> u64 {
    let halves = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = (halves * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let pairs = hundreds | (halves - hundreds * 100) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

/// Appends a number, filled on the left to a width. It mostly calls nothing, since a line of `script` has a dozen of
/// them.
#[inline(always)]
fn append_decimal(out: &mut Vec<u8>, value: u64, width: usize, fill: u8) {
    if value >= 100_000_000 || width > 16 {
        return append_long_decimal(out, value, width, fill);
    }
    if width > 8 {
        let end = out.len() + width - 8;
        out.extend_from_slice(&[fill; 8]);
        out.truncate(end);
    }
    let width = width.min(8);
    let digits = eight_digits(value);
    let leading = (digits | 1 << 56).trailing_zeros() / 8;
    let text =
        digits ^ u64::from_ne_bytes([b'0'; 8]) ^ u64::from_ne_bytes([fill ^ b'0'; 8]) & !(u64::MAX << (8 * leading));
    let unused = (leading as usize).min(8 - width);
    let end = out.len() + 8 - unused;
    out.extend_from_slice(&(text >> (8 * unused)).to_le_bytes());
    out.truncate(end);
}

fn append_long_decimal(out: &mut Vec<u8>, value: u64, width: usize, fill: u8) {
    let (high, low) = (value / 100_000_000, value % 100_000_000);
    if high == 0 {
        out.extend(std::iter::repeat_n(fill, width - 8));
    } else {
        append_decimal(out, high, width.saturating_sub(8), fill);
    }
    append_decimal(out, low, 8, if high == 0 { fill } else { b'0' });
}

#[cfg(test)]
mod tests {
    use super::append_decimal;

    #[test]
    fn decimals_read_as_the_formatter_writes_them() {
        let powers = (0..20).map(|power| 10u64.pow(power)).flat_map(|power| [power - 1, power, power / 7]);
        for value in powers.chain((0..10_000).map(|small| small * 10_001)).chain([u64::MAX]) {
            for width in [0, 1, 5, 8, 9, 16, 24] {
                let mut out = Vec::new();
                append_decimal(&mut out, value, width, b' ');
                append_decimal(&mut out, value, width, b'0');
                assert_eq!(String::from_utf8(out).unwrap(), format!("{value:width$}{value:0width$}"));
            }
        }
    }

    #[test]
    fn addresses_read_as_the_formatter_writes_them() {
        for value in (0..64).map(|shift| 0xfedc_ba98_7654_3210 >> shift).chain([0, u64::MAX]) {
            let mut out = Vec::new();
            super::address(&mut out, super::Address(value));
            assert_eq!(String::from_utf8(out).unwrap(), format!("{value:16x}"));
        }
    }
}
