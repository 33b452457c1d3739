//! Decodes PTX text in one pass. Whatever it does not know is an error, never skipped.

mod compare;
mod control;
mod convert;
mod float;
mod functions;
mod integer;
mod memory;
mod operands;
mod rounding;
mod tokens;
mod variables;

use std::collections::HashMap;

use crate::code::{Instruction, Module, Register, Space};
use crate::storage::Layout;
use functions::Signature;
use tokens::Tokens;

type Parsed<T = ()> = Result<T, String>;

#[derive(Clone, Copy)]
enum Symbol {
    Register {
        register: Register,
        bits: u8,
    },
    /// A `.param` variable other than a kernel's, which is kept in rows of eight bytes.
    Parameter {
        first: Register,
        size: usize,
    },
    Variable {
        space: Space,
        address: u64,
        size: usize,
    },
    Function(usize),
}

/// The module, or a pair of braces.
#[derive(Default)]
struct Names<'a> {
    symbols: HashMap<&'a str, Symbol>,
    /// The prefix, count and width of each `%r<count>`. A register gets its row when it is first named.
    families: Vec<(&'a str, usize, u8)>,
    labels: HashMap<&'a str, usize>,
    /// The branches whose labels are yet to be looked up.
    branches: Vec<(usize, &'a str)>,
}

struct Decoder<'a> {
    tokens: Tokens<'a>,
    module: Module,
    scopes: Vec<Names<'a>>,
    constants: HashMap<u64, u32>,
    signatures: Vec<Signature>,
    /// The function being decoded, and its carry flag.
    function: usize,
    carry: Option<Register>,
    /// What belongs to the statement being decoded.
    guard: Option<(Register, bool)>,
    modifiers: Vec<&'a str>,
    next_scratch: Register,
    line: u32,
}

/// Says where `line` is, and quotes it.
pub fn cite(text: &str, line: u32) -> String {
    format!("PTX line {line} `{}`", text.lines().nth(line as usize - 1).unwrap_or("").trim())
}

pub fn module(text: &str) -> Result<Module, String> {
    let mut decoder = Decoder {
        tokens: Tokens::new(text),
        module: Module::default(),
        scopes: vec![Names::default()],
        constants: HashMap::new(),
        signatures: Vec::new(),
        function: 0,
        carry: None,
        guard: None,
        modifiers: Vec::new(),
        next_scratch: 0,
        line: 1,
    };
    // These come first, as `ZERO` and `DYNAMIC_SHARED`.
    decoder.constant(0);
    decoder.module.shared.push(Layout { size: 0, alignment: 16 });
    decoder.directives().map_err(|message| format!("{}: {message}", cite(text, decoder.tokens.line)))?;
    decoder.module.text = text.into();
    Ok(decoder.module)
}

impl Decoder<'_> {
    fn header(&mut self) -> Parsed {
        self.tokens.expect(".version")?;
        self.tokens.number()?;
        self.tokens.expect(".target")?;
        let target = self.tokens.name()?;
        if target.strip_prefix("sm_").and_then(|number| number.parse().ok()).is_none_or(|number: u32| number > 75) {
            return Err(format!("a device of compute capability 7.5 cannot run `{target}`"));
        }
        self.tokens.expect(".address_size")?;
        self.tokens.expect("64")
    }

    fn directives(&mut self) -> Parsed {
        self.header()?;
        loop {
            let external = self.tokens.eat(".extern");
            match self.tokens.take() {
                "" => break,
                ".visible" | ".weak" => {}
                ".file" => self.tokens.skip_line(),
                ".pragma" => self.tokens.skip_past(";")?,
                ".section" => self.tokens.skip_past("}")?,
                ".entry" => self.function(true)?,
                ".func" => self.function(false)?,
                ".shared" if external => self.dynamic_shared()?,
                ".shared" => self.variables(Space::Shared)?,
                ".global" if !external => self.variables(Space::Global)?,
                ".const" if !external => self.variables(Space::Constant)?,
                other => return Err(format!("unknown directive `{other}`")),
            }
        }
        for Instruction { op, line, .. } in &self.module.code {
            if let crate::code::Op::Call(call) = op
                && self.module.functions[call.callee].start.is_none()
            {
                self.tokens.line = *line;
                return Err(format!("`{}` is never defined", self.module.functions[call.callee].name));
            }
        }
        Ok(())
    }
}
