//! Loads, stores, atomic operations and fences.

use super::operands::{ADD, FIELD, MOVE, VALUES, exactly};
use super::rounding::{double, flush, single, single_bits};
use super::tokens::Operand;
use super::{Decoder, Parsed, Symbol};
use crate::code::{Access, Action, Class, Kind, Mode, Op, Register, Scope, Source, Space, Type, Update, ZERO};
use crate::heap::generic_base;

const SPACES: [(&str, Space); 5] = [
    ("global", Space::Global),
    ("const", Space::Constant),
    ("shared", Space::Shared),
    ("local", Space::Local),
    ("param", Space::Parameter),
];

const SCOPES: [(&str, Scope); 3] = [("cta", Scope::Block), ("gpu", Scope::Device), ("sys", Scope::Device)];

/// The fences that an access's ordering puts before and after it.
#[derive(Clone, Copy, Default)]
struct Fences {
    before: Option<Scope>,
    after: Option<Scope>,
}

/// A row, and the first bit of a value in it.
type Field = (Register, u8);

fn update(operation: &str, ty: Type) -> Option<Update> {
    use Kind::{Bits, Float, Signed, Unsigned};
    Some(match (operation, ty.kind, ty.bits) {
        ("add", Float, 32) => |old, [b, _], _, space| match space {
            Space::Shared => single_bits(single(old) + single(b)),
            _ => flush(single_bits(single(flush(old)) + single(flush(b)))),
        },
        ("add", Float, _) => |old, [b, _], _, _| (double(old) + double(b)).to_bits(),
        ("add", Unsigned, _) | ("add", Signed, 32) => |old, [b, _], _, _| old.wrapping_add(b),
        ("min", Unsigned | Signed, _) => |old, [b, _], ty, _| ty.integer(old).min(ty.integer(b)) as u64,
        ("max", Unsigned | Signed, _) => |old, [b, _], ty, _| ty.integer(old).max(ty.integer(b)) as u64,
        ("inc", Unsigned, 32) => |old, [b, _], _, _| if old >= b { 0 } else { old + 1 },
        ("dec", Unsigned, 32) => |old, [b, _], _, _| if old == 0 || old > b { b } else { old - 1 },
        ("and", Bits, _) => |old, [b, _], _, _| old & b,
        ("or", Bits, _) => |old, [b, _], _, _| old | b,
        ("xor", Bits, _) => |old, [b, _], _, _| old ^ b,
        ("exch", Bits, _) => |_, [b, _], _, _| b,
        ("cas", Bits, _) => |old, [b, c], _, _| if old == b { c } else { old },
        _ => return None,
    })
}

impl<'a> Decoder<'a> {
    pub fn cvta(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let [to, from] = exactly(operands)?;
        self.required("u64")?;
        let base = generic_base(self.choice(&SPACES)?);
        let shift = if self.flag("to") { base.wrapping_neg() } else { base };
        let sources = [self.source(from, Type::U64)?, self.constant(shift)];
        self.finish(to, Type::U64, &sources, ADD)
    }

    pub fn fence(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        let [] = exactly(operands)?;
        let scope = if opcode == "membar" {
            self.choice(&[("cta", Scope::Block), ("gl", Scope::Device), ("sys", Scope::Device)])?
        } else {
            self.option(&[("sc", ()), ("acq_rel", ())]);
            self.choice(&SCOPES)?
        };
        self.emit(Op::Fence(scope));
        Ok(())
    }

    /// Takes the modifiers that make an access strong, if it has any.
    fn ordering(&mut self, space: Space) -> Parsed<Option<Fences>> {
        let ordering = self.option(&[
            ("volatile", [false, false]),
            ("relaxed", [false, false]),
            ("release", [true, false]),
            ("acquire", [false, true]),
            ("acq_rel", [true, true]),
        ]);
        let scope = self.option(&SCOPES).unwrap_or(Scope::Device);
        if scope == Scope::Block && space != Space::Shared {
            return Err("the emulator has `.cta` accesses in shared memory only".into());
        }
        Ok(ordering.map(|[before, after]| Fences { before: before.then_some(scope), after: after.then_some(scope) }))
    }

    /// The space, type and vector length of an access, which is a plain load until the caller says otherwise.
    fn access(&mut self) -> Parsed<Access> {
        let ty = self.ty(VALUES, 8)?;
        let count = self.option(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        if count * ty.bytes() > 16 {
            return Err("an access has at most 16 bytes".into());
        }
        let space = self.option(&SPACES).unwrap_or(Space::Generic);
        self.modifiers.retain(|hint| {
            let eviction = ["L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last"];
            !eviction.contains(hint) && !["L1::no_allocate", "L2::64B", "L2::128B"].contains(hint)
        });
        let (action, class, from, to) = (Action::Load, Class::Read, Vec::new(), Vec::new());
        Ok(Access {
            action,
            class,
            uncached: false,
            space,
            base: ZERO,
            offset: 0,
            address_mask: !0,
            ty,
            count,
            from,
            to,
        })
    }

    fn emit_access(&mut self, mut access: Access, address: &Operand<'a>, fences: Option<Fences>) -> Parsed {
        let &Operand::Address(name, offset) = address else { return Err("expected an address".into()) };
        access.offset = offset;
        access.base = match self.lookup(name)? {
            Symbol::Register { register, bits: 64 } => Source::Register(register),
            Symbol::Register { register, bits: 32 }
                if matches!(access.space, Space::Shared | Space::Local | Space::Parameter) =>
            {
                access.address_mask = u32::MAX.into();
                Source::Register(register)
            }
            Symbol::Variable { space, address, size } if access.space == space || access.space == Space::Generic => {
                if space == Space::Parameter {
                    within(name, offset, size, &access)?;
                }
                access.space = space;
                self.variable(space, address, 0)
            }
            _ => return Err(format!("`{name}` is no address in this space")),
        };
        let Fences { before, after } = fences.unwrap_or_default();
        let steps = [before.map(Op::Fence), Some(Op::Access(Box::new(access))), after.map(Op::Fence)];
        steps.into_iter().flatten().for_each(|op| self.emit(op));
        Ok(())
    }

    /// If `address` is in a function's `.param` variable: its size, and where each element is.
    fn parameter_rows(&mut self, address: &Operand<'a>, access: &Access) -> Parsed<Option<(usize, Vec<Field>)>> {
        let (&Operand::Address(name, offset), Space::Parameter) = (address, access.space) else { return Ok(None) };
        let Symbol::Parameter { first, size } = self.lookup(name)? else { return Ok(None) };
        within(name, offset, size, access)?;
        let bytes = (0..access.count).map(|element| offset as usize + element * access.ty.bytes());
        Ok(Some((size, bytes.map(|byte| (first + (byte / 8) as Register, (byte % 8 * 8) as u8)).collect())))
    }

    pub fn ld(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let [values, address] = exactly(operands)?;
        let mut access = self.access()?;
        let ty = access.ty;
        let targets =
            elements(values, &access)?.iter().map(|to| self.wide_target(to, ty)).collect::<Parsed<Vec<_>>>()?;
        if let Some((_, rows)) = self.parameter_rows(address, &access)? {
            for ((to, own), (row, shift)) in targets.into_iter().zip(rows) {
                self.compute(to, Mode::new(ty, own).with(shift), &[Source::Register(row)], FIELD);
            }
            return Ok(());
        }
        access.to = targets.into_iter().map(|(to, own)| (to, own.mask())).collect();
        let fences = self.ordering(access.space)?;
        let caching = self.option(&[("ca", false), ("cs", false), ("lu", false), ("cg", true), ("cv", true)]);
        access.uncached = fences.is_some() || caching == Some(true);
        if fences.is_some() {
            access.class = Class::StrongRead;
        } else if access.space == Space::Global && self.flag("nc") {
            access.class = Class::NonCoherent;
        }
        self.emit_access(access, address, fences)
    }

    pub fn st(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let [address, values] = exactly(operands)?;
        let mut access = self.access()?;
        let ty = access.ty;
        access.from =
            elements(values, &access)?.iter().map(|from| self.wide_source(from, ty)).collect::<Parsed<_>>()?;
        if let Some((size, rows)) = self.parameter_rows(address, &access)? {
            for (&from, (to, shift)) in access.from.iter().zip(rows) {
                if ty.bytes() == size.min(8) {
                    self.compute(to, ty, &[from], MOVE);
                } else {
                    self.emit(Op::Deposit { to, from, shift, ty });
                }
            }
            return Ok(());
        }
        let fences = self.ordering(access.space)?;
        self.option(&[("wb", ()), ("cg", ()), ("cs", ()), ("wt", ())]);
        access.action = Action::Store;
        access.class = if fences.is_some() { Class::StrongWrite } else { Class::Write };
        self.emit_access(access, address, fences)
    }

    pub fn atom(&mut self, returns: bool, operands: &[Operand<'a>]) -> Parsed {
        let mut access = self.access()?;
        let (ty, fences) = (access.ty, self.ordering(access.space)?);
        let operation = self.modifiers.pop().unwrap_or("");
        let known = ty.bits >= 32 && access.count == 1 && (returns || !matches!(operation, "exch" | "cas"));
        let update = update(operation, ty).filter(|_| known);
        access.action =
            Action::Atomic(update.ok_or_else(|| format!("unknown modifier: this type has no atomic `.{operation}`"))?);
        (access.class, access.uncached) = (Class::StrongWrite, true);
        let (result, rest) = operands.split_at_checked(returns.into()).ok_or("expected operands")?;
        access.from = self.sources(rest, &[ty; 2][..if operation == "cas" { 2 } else { 1 }])?;
        if let [result] = result {
            access.to.push((self.target(result, ty)?, ty.mask()));
        }
        self.emit_access(access, &rest[0], fences)
    }
}

fn elements<'o, 'a>(values: &'o Operand<'a>, access: &Access) -> Parsed<&'o [Operand<'a>]> {
    let elements = values.members();
    if elements.len() == access.count { Ok(elements) } else { Err(format!("expected {} values", access.count)) }
}

/// Checks an access to a parameter by name.
fn within(name: &str, offset: u64, size: usize, access: &Access) -> Parsed {
    let bytes = access.size() as u64;
    if offset.saturating_add(bytes) > size as u64 {
        Err(format!("out of bounds of `{name}`"))
    } else if !offset.is_multiple_of(bytes) {
        Err(format!("misaligned access to `{name}`"))
    } else {
        Ok(())
    }
}
