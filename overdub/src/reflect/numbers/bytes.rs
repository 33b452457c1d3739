//! Numbers to and from their bytes.

use overdub_ir::Scalar;

use super::{Call, Outcome};

const IS_BIG_ENDIAN: bool = cfg!(target_endian = "big");

pub(super) fn emit<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    let owner = Some(call.owner).filter(|owner| owner.is_int() || owner.is_float())?;
    let (direction, rest) = call.name.split_once('_')?;
    let is_big_endian = match rest.strip_suffix("_bytes").unwrap_or(rest) {
        "be" => true,
        "le" => false,
        "ne" if rest != "ne" => IS_BIG_ENDIAN,
        _ => return None,
    };
    let count = i128::from(owner.bytes());
    let shifts = (0..count).map(|index| 8 * if is_big_endian { count - 1 - index } else { index });
    match (direction, rest.ends_with("_bytes")) {
        ("to" | "from", false) if owner.is_int() => {
            let [x] = call.alike()?;
            Some(Outcome::Scalar(if is_big_endian == IS_BIG_ENDIAN { x } else { x.swap_bytes() }))
        }
        ("to", true) => {
            let [x] = call.alike()?;
            let bits = if owner.is_float() { x.to_bits() } else { x };
            Some(Outcome::Array(shifts.map(|shift| (bits >> shift).cast(Scalar::U8)).collect()))
        }
        ("from", true) if call.types == vec![Scalar::U8; count as usize] => {
            let placed = call.operands.iter().zip(shifts).map(|(byte, shift)| byte.cast(owner.unsigned()) << shift);
            let bits = placed.reduce(|bits, byte| bits | byte)?;
            Some(Outcome::Scalar(if owner.is_float() { bits.to_float() } else { bits.cast(owner) }))
        }
        _ => None,
    }
}
