//! The methods of `char` that need no Unicode tables, and the ASCII methods of `u8`.

use std::ops::RangeInclusive;

use overdub_ir::{Expr, Primitive, Scalar};

use super::{Call, Outcome, assert, known, scalar_of};

type Class = &'static [RangeInclusive<char>];

const UPPERCASE: Class = &['A'..='Z'];
const LOWERCASE: Class = &['a'..='z'];
const CASE_BIT: i128 = 0x20;
const MAX_RADIX: i128 = 36;

pub(super) fn emit<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    match call.owner {
        Scalar::U8 => ascii(call),
        Scalar::Char => ascii(call).or_else(|| unicode(call)),
        _ => None,
    }
}

fn ascii<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    if call.name == "eq_ignore_ascii_case" {
        let [a, b] = call.alike()?;
        return Some(Outcome::Scalar(change_case(a, UPPERCASE).eq(change_case(b, UPPERCASE))));
    }
    let [x] = call.alike()?;
    let class: Class = match call.name {
        "to_ascii_lowercase" => return Some(Outcome::Scalar(change_case(x, UPPERCASE))),
        "to_ascii_uppercase" => return Some(Outcome::Scalar(change_case(x, LOWERCASE))),
        "is_ascii" => &['\0'..='\x7f'],
        "is_ascii_alphabetic" => &['A'..='Z', 'a'..='z'],
        "is_ascii_alphanumeric" => &['0'..='9', 'A'..='Z', 'a'..='z'],
        "is_ascii_control" => &['\0'..='\x1f', '\x7f'..='\x7f'],
        "is_ascii_digit" => &['0'..='9'],
        "is_ascii_graphic" => &['!'..='~'],
        "is_ascii_hexdigit" => &['0'..='9', 'A'..='F', 'a'..='f'],
        "is_ascii_lowercase" => LOWERCASE,
        "is_ascii_punctuation" => &['!'..='/', ':'..='@', '['..='`', '{'..='~'],
        "is_ascii_uppercase" => UPPERCASE,
        "is_ascii_whitespace" => &['\t'..='\n', '\x0c'..='\r', ' '..=' '],
        _ => return None,
    };
    Some(Outcome::Scalar(is_in(code(x), class)))
}

fn unicode<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    let receiver = || call.alike().map(|[x]| code(x));
    Some(match call.name {
        "is_control" => Outcome::Scalar(is_in(receiver()?, &['\0'..='\x1f', '\x7f'..='\u{9f}'])),
        "len_utf8" => Outcome::Scalar(length(receiver()?, &[0x80, 0x800, 0x1_0000])),
        "len_utf16" => Outcome::Scalar(length(receiver()?, &[0x1_0000])),
        "from_u32" => {
            let [code] = call.typed([Scalar::U32])?;
            let is_some = is_in(code, &['\0'..='\u{d7ff}', '\u{e000}'..=char::MAX]);
            Outcome::Option { is_some, value: code.cast(Scalar::Char) }
        }
        "from_digit" => {
            let [digit, radix] = call.typed([Scalar::U32; 2])?;
            assert(radix.le(MAX_RADIX), "from_digit: radix is too high (maximum 36)");
            let code = digit + digit.lt(10).select(digit.like(i128::from(b'0')), i128::from(b'a' - 10));
            Outcome::Option { is_some: digit.lt(radix), value: code.cast(Scalar::U8).cast(Scalar::Char) }
        }
        "is_digit" | "to_digit" => {
            let [x, radix] = call.typed([Scalar::Char, Scalar::U32])?;
            let value = digit(code(x), radix);
            let is_some = value.lt(radix);
            if call.name == "is_digit" { Outcome::Scalar(is_some) } else { Outcome::Option { is_some, value } }
        }
        _ => return None,
    })
}

/// A `char` as a number.
fn code(x: Expr<'_>) -> Expr<'_> {
    x.cast(scalar_of(x).unsigned())
}

fn is_in(code: Expr<'_>, class: Class) -> Expr<'_> {
    let is_in_range = |range: &RangeInclusive<char>| {
        let (first, last) = (*range.start() as i128, *range.end() as i128);
        (code - first).le(last - first)
    };
    class.iter().map(is_in_range).reduce(|a, b| a | b).expect("a class has a range")
}

fn change_case(x: Expr<'_>, from: Class) -> Expr<'_> {
    let code = code(x);
    is_in(code, from).select(code ^ CASE_BIT, code).cast(scalar_of(x))
}

/// The length of an encoding that grows by a unit at each of `steps`.
fn length<'ir>(code: Expr<'ir>, steps: &[i128]) -> Expr<'ir> {
    steps.iter().fold(code.like(1), |length, &step| length + code.ge(step).cast(Scalar::U32)).cast(usize::TYPE)
}

/// The value of a digit. For anything else it is at least `radix`.
fn digit<'ir>(code: Expr<'ir>, radix: Expr<'ir>) -> Expr<'ir> {
    let decimal = code - i128::from(b'0');
    if known(radix).is_some_and(|radix| (2..=10).contains(&radix)) {
        return decimal;
    }
    let message = "to_digit: invalid radix -- radix must be in the range 2 to 36 inclusive";
    assert((radix - 2).le(MAX_RADIX - 2), message);
    let letter = ((code | CASE_BIT) - i128::from(b'a')).min(MAX_RADIX) + 10;
    decimal.lt(10).select(decimal, letter)
}
