//! Declarations of registers and variables.

use super::tokens::Tokens;
use super::{Decoder, Names, Parsed, Symbol};
use crate::code::{DYNAMIC_SHARED, Function, Register, Space, Type};
use crate::heap::{self, MOST_VARIABLES, Owner, generic_base, lock, variable_address};
use crate::storage::Layout;

const LARGEST_VARIABLE: usize = 512 << 10;

#[derive(Clone, Copy)]
pub struct Declaration<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub layout: Layout,
}

/// The type and alignment that start a declaration.
fn attributes(tokens: &mut Tokens) -> Parsed<(Type, usize)> {
    let alignment = if tokens.eat(".align") { Some(tokens.size()?) } else { None };
    let Some(ty) = tokens.peek().strip_prefix('.').and_then(Type::named) else { return tokens.unexpected("a type") };
    tokens.take();
    // A promise about what a parameter points to.
    if tokens.eat(".ptr") {
        let _ = [".global", ".const", ".shared", ".local"].iter().any(|space| tokens.eat(space));
        if tokens.eat(".align") {
            tokens.size()?;
        }
    }
    match alignment.unwrap_or(ty.bytes()) {
        alignment if alignment.is_power_of_two() => Ok((ty, alignment)),
        _ => Err("an alignment must be a power of two".into()),
    }
}

/// A name and its dimensions. `[]` gives a size of zero.
fn declarator<'a>(tokens: &mut Tokens<'a>, (ty, alignment): (Type, usize)) -> Parsed<Declaration<'a>> {
    let (name, mut size) = (tokens.name()?, ty.bytes());
    while tokens.eat("[") {
        size = size.saturating_mul(if tokens.peek() == "]" { 0 } else { tokens.size()? });
        tokens.expect("]")?;
    }
    if size > heap::CAPACITY {
        return Err(format!("`{name}` is too large"));
    }
    Ok(Declaration { name, ty, layout: Layout { size, alignment } })
}

pub fn declaration<'a>(tokens: &mut Tokens<'a>) -> Parsed<Declaration<'a>> {
    let attributes = attributes(tokens)?;
    declarator(tokens, attributes)
}

/// Gives a shared or local variable its window.
fn place(variables: &mut Vec<Layout>, layout: Layout) -> Parsed<u64> {
    if variables.len() == MOST_VARIABLES || layout.size > LARGEST_VARIABLE {
        return Err("too much shared or local memory".into());
    }
    variables.push(layout);
    Ok(variable_address(variables.len() - 1))
}

impl<'a> Decoder<'a> {
    pub fn current(&mut self) -> &mut Function {
        &mut self.module.functions[self.function]
    }

    pub fn names(&mut self) -> &mut Names<'a> {
        self.scopes.last_mut().expect("the module's scope stays")
    }

    pub fn new_rows(&mut self, count: usize) -> Register {
        let function = self.current();
        function.rows += count;
        (function.rows - count) as Register
    }

    pub fn declare(&mut self, name: &'a str, symbol: Symbol) -> Parsed {
        match self.names().symbols.insert(name, symbol) {
            Some(_) => Err(format!("`{name}` is declared twice")),
            None => Ok(()),
        }
    }

    pub fn declare_register(&mut self, name: &'a str, ty: Type) -> Parsed {
        let register = self.new_rows(1);
        self.declare(name, Symbol::Register { register, bits: ty.bits })
    }

    pub fn declare_parameter(&mut self, name: &'a str, size: usize) -> Parsed {
        if size > LARGEST_VARIABLE {
            return Err(format!("`{name}` is too large"));
        }
        let first = self.new_rows(size.div_ceil(8));
        self.declare(name, Symbol::Parameter { first, size })
    }

    pub fn find(&mut self, name: &'a str) -> Option<Symbol> {
        let is_member = |prefix: &str, count: usize| {
            let number = name.strip_prefix(prefix).filter(|digits| *digits == "0" || !digits.starts_with('0'));
            number.and_then(|digits| digits.parse().ok()).is_some_and(|number: usize| number < count)
        };
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(&symbol) = scope.symbols.get(name) {
                return Some(symbol);
            }
            if let Some(&(_, _, bits)) = scope.families.iter().find(|family| is_member(family.0, family.1)) {
                let symbol = Symbol::Register { register: self.new_rows(1), bits };
                self.scopes[depth].symbols.insert(name, symbol);
                return Some(symbol);
            }
        }
        None
    }

    pub fn lookup(&mut self, name: &'a str) -> Parsed<Symbol> {
        self.find(name).ok_or_else(|| format!("`{name}` is not declared"))
    }

    pub fn registers(&mut self) -> Parsed {
        let (ty, _) = attributes(&mut self.tokens)?;
        loop {
            let name = self.tokens.name()?;
            if self.tokens.eat("<") {
                let count = self.tokens.size()?;
                self.tokens.expect(">")?;
                self.names().families.push((name, count, ty.bits));
            } else {
                self.declare_register(name, ty)?;
            }
            if !self.tokens.eat(",") {
                return self.tokens.expect(";");
            }
        }
    }

    pub fn dynamic_shared(&mut self) -> Parsed {
        let name = declaration(&mut self.tokens)?.name;
        self.declare(
            name,
            Symbol::Variable { space: Space::Shared, address: variable_address(DYNAMIC_SHARED), size: 0 },
        )?;
        self.tokens.expect(";")
    }

    pub fn variables(&mut self, space: Space) -> Parsed {
        let attributes = attributes(&mut self.tokens)?;
        loop {
            let Declaration { name, ty, layout } = declarator(&mut self.tokens, attributes)?;
            let variable = |address| Symbol::Variable { space, address, size: layout.size };
            match space {
                Space::Parameter => self.declare_parameter(name, layout.size)?,
                Space::Shared => {
                    place(&mut self.module.shared, layout).and_then(|at| self.declare(name, variable(at)))?
                }
                Space::Local => {
                    place(&mut self.current().locals, layout).and_then(|at| self.declare(name, variable(at)))?
                }
                _ => self.global(name, space, ty, layout).and_then(|at| self.declare(name, variable(at)))?,
            }
            if !self.tokens.eat(",") {
                return self.tokens.expect(";");
            }
        }
    }

    /// Allocates and fills a global or constant variable. Returns its address in `space`.
    fn global(&mut self, name: &str, space: Space, ty: Type, mut layout: Layout) -> Parsed<u64> {
        let values = if !self.tokens.eat("=") {
            Vec::new()
        } else if self.tokens.eat("{") {
            let mut values = vec![self.initial_value(ty)?];
            while self.tokens.eat(",") {
                values.push(self.initial_value(ty)?);
            }
            self.tokens.expect("}")?;
            values
        } else {
            vec![self.initial_value(ty)?]
        };
        if layout.size == 0 {
            layout.size = values.len() * ty.bytes();
        }
        if values.len() * ty.bytes() > layout.size {
            return Err(format!("`{name}` has too many values"));
        }
        let allocation = heap::allocate(layout, Owner::Module(space)).or(Err("out of memory"))?;
        self.module.globals.push((name.into(), allocation.start));
        let mut storage = lock(&allocation.storage);
        storage.overwrite(0..layout.size).fill(0);
        for (index, &value) in values.iter().enumerate() {
            storage.write(index * ty.bytes(), ty.bytes(), value);
        }
        Ok(allocation.start.wrapping_sub(generic_base(space)))
    }

    fn initial_value(&mut self, ty: Type) -> Parsed<u64> {
        if !self.tokens.at_name() {
            return self.tokens.number()?.bits(ty);
        }
        let generic = self.tokens.eat("generic") && self.tokens.eat("(");
        let name = self.tokens.name()?;
        let (Symbol::Variable { space: space @ (Space::Global | Space::Constant), mut address, .. }, 64) =
            (self.lookup(name)?, ty.bits)
        else {
            return Err(format!("the address of `{name}` cannot be stored here"));
        };
        if generic {
            self.tokens.expect(")")?;
            address = address.wrapping_add(generic_base(space));
        }
        Ok(address.wrapping_add(self.tokens.offset()?))
    }
}
