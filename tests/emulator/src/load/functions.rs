//! Functions: their signatures, scopes, labels and statements.

use super::tokens::{Operand, Tokens};
use super::variables::{Declaration, declaration};
use super::{Decoder, Names, Parsed, Symbol};
use crate::code::{FIRST_FORMAL, Function, Kernel, Kind, Op, SCRATCH, Space, Type};

const MOST_PARAMETER_BYTES: usize = 4096;

/// The type and the bytes of each result and parameter.
#[derive(Clone, PartialEq)]
pub struct Signature {
    pub results: Vec<(Type, usize)>,
    pub parameters: Vec<(Type, usize)>,
}

struct Formal<'a> {
    in_register: bool,
    declaration: Declaration<'a>,
}

fn formals<'a>(tokens: &mut Tokens<'a>) -> Parsed<Vec<Formal<'a>>> {
    if !tokens.eat("(") {
        return Ok(Vec::new());
    }
    tokens.list(")", |tokens| {
        let in_register = tokens.eat(".reg");
        if !in_register {
            tokens.expect(".param")?;
        }
        Ok(Formal { in_register, declaration: declaration(tokens)? })
    })
}

impl<'a> Decoder<'a> {
    pub fn function(&mut self, is_kernel: bool) -> Parsed {
        let results = if is_kernel { Vec::new() } else { formals(&mut self.tokens)? };
        let name = self.tokens.name()?;
        let parameters = formals(&mut self.tokens)?;
        let sizes = |list: &[Formal]| list.iter().map(|it| (it.declaration.ty, it.declaration.layout.size)).collect();
        self.function =
            self.declare_function(name, Signature { results: sizes(&results), parameters: sizes(&parameters) })?;
        let mut kernel = self.tuning()?;
        if self.tokens.eat(";") {
            return Ok(());
        }
        self.tokens.expect("{")?;
        let start = self.module.code.len();
        if self.current().start.replace(start).is_some() {
            return Err(format!("`{name}` is defined twice"));
        }
        self.current().rows = FIRST_FORMAL as usize;
        self.carry = None;
        self.scopes.push(Names::default());
        for Formal { in_register, declaration: Declaration { name, ty, layout } } in
            results.into_iter().chain(parameters)
        {
            match (is_kernel, in_register) {
                (false, true) => self.declare_register(name, ty)?,
                (false, false) => self.declare_parameter(name, layout.size)?,
                (true, true) => return Err("a kernel's parameters must be `.param`".into()),
                (true, false) => {
                    let start = kernel.parameters.last().map_or(0, |last| last.end).next_multiple_of(layout.alignment);
                    if start + layout.size > MOST_PARAMETER_BYTES {
                        return Err(format!("a kernel's parameters may take {MOST_PARAMETER_BYTES} bytes"));
                    }
                    kernel.parameters.push(start..start + layout.size);
                    let (space, address) = (Space::Parameter, start as u64);
                    self.declare(name, Symbol::Variable { space, address, size: layout.size })?;
                }
            }
        }
        self.current().kernel = is_kernel.then_some(kernel);
        self.body()
    }

    fn declare_function(&mut self, name: &'a str, signature: Signature) -> Parsed<usize> {
        if let Some(Symbol::Function(index)) = self.find(name) {
            let agrees = self.signatures[index] == signature;
            return if agrees { Ok(index) } else { Err(format!("`{name}` differs from its prototype")) };
        }
        let index = self.signatures.len();
        self.signatures.push(signature);
        self.module.functions.push(Function { name: name.into(), ..Function::default() });
        self.declare(name, Symbol::Function(index))?;
        Ok(index)
    }

    /// The directives between a signature and its body.
    fn tuning(&mut self) -> Parsed<Kernel> {
        let mut kernel = Kernel::default();
        loop {
            if self.tokens.eat(".maxntid") {
                kernel.most_threads =
                    Some(self.block_size()?.iter().fold(1, |all, &size| all.saturating_mul(size.into())));
            } else if self.tokens.eat(".reqntid") {
                kernel.required_block = Some(self.block_size()?);
            } else if self.tokens.eat(".minnctapersm") || self.tokens.eat(".maxnreg") {
                self.tokens.size()?;
            } else if self.tokens.eat(".pragma") {
                self.tokens.skip_past(";")?;
            } else if !self.tokens.eat(".noreturn") {
                return Ok(kernel);
            }
        }
    }

    fn block_size(&mut self) -> Parsed<[u32; 3]> {
        let mut sizes = [self.tokens.size()? as u32, 1, 1];
        for size in &mut sizes[1..] {
            if self.tokens.eat(",") {
                *size = self.tokens.size()? as u32;
            }
        }
        Ok(sizes)
    }

    fn body(&mut self) -> Parsed {
        while self.scopes.len() > 1 {
            if self.tokens.peek() == "@" || self.tokens.at_name() {
                self.statement()?;
                continue;
            }
            match self.tokens.take() {
                "" => return Err("a function is not closed".into()),
                "{" => self.scopes.push(Names::default()),
                "}" => self.close_scope()?,
                ".reg" => self.registers()?,
                ".param" => self.variables(Space::Parameter)?,
                ".local" => self.variables(Space::Local)?,
                ".shared" => self.variables(Space::Shared)?,
                ".global" => self.variables(Space::Global)?,
                ".const" => self.variables(Space::Constant)?,
                ".loc" => self.tokens.skip_line(),
                ".pragma" => self.tokens.skip_past(";")?,
                other => return Err(format!("unknown directive `{other}`")),
            }
        }
        (self.guard, self.line) = (None, self.tokens.line);
        self.emit_return();
        Ok(())
    }

    fn close_scope(&mut self) -> Parsed {
        let Names { labels, branches, .. } = self.scopes.pop().expect("a function's scope is open");
        for (branch, label) in branches {
            match labels.get(label) {
                Some(&target) => self.module.code[branch].op = Op::Branch(target),
                None if self.scopes.len() > 1 => self.names().branches.push((branch, label)),
                None => {
                    self.tokens.line = self.module.code[branch].line;
                    return Err(format!("there is no label `{label}`"));
                }
            }
        }
        Ok(())
    }

    fn statement(&mut self) -> Parsed {
        self.guard = None;
        if self.tokens.eat("@") {
            let wanted = !self.tokens.eat("!");
            let predicate = Operand::Name(self.tokens.name()?, 0);
            self.guard = Some((self.target(&predicate, Type::PREDICATE)?, wanted));
        }
        let word = self.tokens.name()?;
        if self.guard.is_none() && self.tokens.eat(":") {
            let here = self.module.code.len();
            let is_new = self.names().labels.insert(word, here).is_none();
            return if is_new { Ok(()) } else { Err(format!("the label `{word}` is declared twice")) };
        }
        (self.line, self.next_scratch) = (self.tokens.line, SCRATCH.start);
        let mut parts = word.split('.');
        let opcode = parts.next().unwrap_or(word);
        self.modifiers.clear();
        self.modifiers.extend(parts);
        let operands = self.tokens.list(";", Tokens::operand)?;
        self.instruction(opcode, &operands)?;
        match self.modifiers.first() {
            Some(modifier) => Err(format!("unknown modifier `.{modifier}` in `{word}`")),
            None => Ok(()),
        }
    }

    fn instruction(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        let is_float =
            self.modifiers.last().and_then(|last| Type::named(last)).is_some_and(|ty| ty.kind == Kind::Float);
        match opcode {
            "mov" => self.mov(operands),
            "cvt" => self.cvt(operands),
            "cvta" => self.cvta(operands),
            "ld" | "ldu" => self.ld(operands),
            "st" => self.st(operands),
            "atom" | "red" => self.atom(opcode == "atom", operands),
            "membar" | "fence" => self.fence(opcode, operands),
            "setp" => self.setp(operands),
            "set" => self.set(operands),
            "selp" => self.selp(operands),
            "slct" => self.slct(operands),
            "testp" => self.testp(operands),
            "bra" | "ret" | "exit" | "trap" => self.jump(opcode, operands),
            "call" => self.call(operands),
            "bar" | "barrier" if !self.modifiers.contains(&"warp") => self.barrier(operands),
            "bar" | "shfl" | "vote" | "match" => self.collective(opcode, operands),
            "activemask" => self.activemask(operands),
            _ if is_float => self.float(opcode, operands),
            _ => self.integer(opcode, operands),
        }
    }
}
