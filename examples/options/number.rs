//! Numbers as spreadsheets write them, in any locale.

/// The character before a number's fraction.
#[derive(Clone, Copy, PartialEq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// The value of `cell` if its decimal mark is `mark`. It may have grouped digits, a currency sign or a percent sign.
pub fn parse(cell: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, group) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let text = cell.replace('\u{2212}', "-").replace(['$', '€', '£', '¥'], "");
    let text = text.trim().trim_start_matches('\'');
    // Accountants put a negative number in parentheses.
    let (text, sign) =
        text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).map_or((text, 1.0), |text| (text.trim(), -1.0));
    let (text, scale) = text.strip_suffix('%').map_or((text, 0), |text| (text.trim_end(), -2));
    let (digits, exponent) = text
        .split_once(['e', 'E'])
        .map_or(Some((text, 0)), |(digits, exponent)| Some((digits, exponent.parse::<i16>().ok()?)))?;
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let groups: Vec<&str> = whole.split([group, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']).collect();
    let first = groups[0].trim_start_matches(['+', '-']);
    // In India, all groups but the last have two digits.
    let is_grouped_well = |rest: &[&str], last: &str| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && last.len() == 3
            && rest.iter().all(|group| matches!(group.len(), 2 | 3))
    };
    if groups[1..].split_last().is_some_and(|(last, rest)| !is_grouped_well(rest, last)) {
        return None;
    }
    // Moving the exponent rounds once, where dividing by a hundred would round twice.
    let value: f64 = format!("{}.{fraction}e{}", groups.concat(), i32::from(exponent) + scale).parse().ok()?;
    value.is_finite().then_some(sign * value)
}

/// The decimal mark that `cell` proves, if only one gives it a value.
pub fn proves(cell: &str) -> Option<DecimalMark> {
    match [DecimalMark::Point, DecimalMark::Comma].map(|mark| parse(cell, mark).is_some()) {
        [true, false] => Some(DecimalMark::Point),
        [false, true] => Some(DecimalMark::Comma),
        _ => None,
    }
}
