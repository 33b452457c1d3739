//! Compiled code as text.

use std::fmt;
use std::ops::Range;

use overdub_ir::Location;

/// The machine code of a compiled function: Cranelift's routines, and those of each vector loop.
///
/// `Display` gives a listing, with each source line above the instructions that came from it.
#[derive(Clone, Debug)]
pub struct Disassembly {
    pub(crate) routines: Vec<MachineRoutine>,
}

/// One piece of machine code that is called as a whole.
#[derive(Clone, Debug)]
pub struct MachineRoutine {
    name: String,
    instructions: Vec<MachineInstruction>,
}

/// One instruction of a [`MachineRoutine`].
#[derive(Clone, Debug)]
pub struct MachineInstruction {
    offset: usize,
    text: String,
    location: Option<Location>,
}

/// What a compilation keeps of each routine, so that it can be listed later.
pub(crate) struct Symbol {
    pub role: Role,
    pub len: usize,
    /// The source of each stretch of bytes that has its own, in order.
    pub stretches: Vec<(Range<u32>, Location)>,
}

#[derive(Clone)]
pub(crate) enum Role {
    Function(String),
    /// With the passes of the loop that one block does.
    Kernel(u32, Option<Location>),
}

impl Disassembly {
    /// The routines. The function that was compiled is first.
    pub fn routines(&self) -> &[MachineRoutine] {
        &self.routines
    }
}

impl MachineRoutine {
    pub(crate) fn new(symbol: &Symbol, code: &[u8]) -> MachineRoutine {
        let (name, whole) = match &symbol.role {
            Role::Function(name) => (name.clone(), None),
            Role::Kernel(block, location) => {
                let place = location.as_ref().map_or(String::new(), |location| format!(" at {location}"));
                (format!("vector loop{place}, {block} passes a block"), location.as_ref())
            }
        };
        let locate = |(offset, text): (usize, String)| {
            let stretch = symbol.stretches.get(symbol.stretches.partition_point(|own| own.0.end as usize <= offset));
            let location = stretch.filter(|own| own.0.start as usize <= offset).map(|own| &own.1).or(whole).cloned();
            MachineInstruction { offset, text, location }
        };
        MachineRoutine { name, instructions: decode(code).into_iter().map(locate).collect() }
    }

    /// The name of a function, or a description of a vector loop's routine.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The instructions, in the order of their addresses. The constants after them are left out.
    pub fn instructions(&self) -> &[MachineInstruction] {
        &self.instructions
    }
}

impl MachineInstruction {
    /// The bytes from the start of the routine, which is how jumps name their targets.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The instruction in Intel's syntax. On other CPUs than x86-64 it is an `.inst` directive with four bytes of code.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The op that it came from, or in a vector loop, the loop.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }
}

/// Each instruction with its offset. The code ends at the first one that doesn't fall through and that no jump passes.
#[cfg(target_arch = "x86_64")]
fn decode(code: &[u8]) -> Vec<(usize, String)> {
    use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, Mnemonic};

    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    options.set_space_after_operand_separator(true);
    let (mut instructions, mut furthest_target) = (Vec::new(), 0);
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        instructions.push((instruction.ip() as usize, text));
        if instruction.mnemonic() != Mnemonic::Call {
            furthest_target = furthest_target.max(instruction.near_branch_target());
        }
        let falls_through = !matches!(instruction.mnemonic(), Mnemonic::Ret | Mnemonic::Jmp | Mnemonic::Ud2);
        if !falls_through && furthest_target < instruction.next_ip() {
            break;
        }
    }
    instructions
}

#[cfg(not(target_arch = "x86_64"))]
fn decode(code: &[u8]) -> Vec<(usize, String)> {
    let words = code.as_chunks::<4>().0.iter().enumerate();
    words.map(|(place, word)| (4 * place, format!(".inst {:#010x}", u32::from_le_bytes(*word)))).collect()
}

impl fmt::Display for Disassembly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |place| if place == 0 { "" } else { "\n" };
        self.routines.iter().enumerate().try_for_each(|(place, routine)| write!(f, "{}{routine}", separator(place)))
    }
}

impl fmt::Display for MachineRoutine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}:", self.name)?;
        let mut shown = None;
        for MachineInstruction { offset, text, location } in &self.instructions {
            if let Some(location) = location
                && shown.replace((location.file(), location.line())) != Some((location.file(), location.line()))
            {
                let line =
                    format!("{}:{}  {}", location.file(), location.line(), location.line_text().unwrap_or("").trim());
                writeln!(f, "  ; {}", line.trim_end())?;
            }
            writeln!(f, "  {offset:#06x}  {text}")?;
        }
        Ok(())
    }
}
