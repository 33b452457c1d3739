//! Tokens to a module. Declarations are read first, so that a call can come before its callee.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use super::TEXT_VERSION;
use super::lex::{Kind, Token, syntax_error, tokens};
use crate::names::Variable;
use crate::typing::result_types;
use crate::{
    Access, Array, Builder, Callee, Data, Effects, Error, ErrorKind, Function, FunctionId, FunctionRef, Host, Literal,
    Location, MAX_NESTING, Module, Op, Overflow, Region, Result, Scalar, ScalarOp, Signature, Source, Type, Value,
    Values, packed, verify,
};

/// Tokens take many times the memory of their text.
const MAX_TEXT_MIB: usize = 64;

/// Reads and verifies IR text. Host functions come back without their code.
impl FromStr for Module {
    type Err = Error;

    fn from_str(text: &str) -> Result<Module> {
        if text.len() > MAX_TEXT_MIB << 20 {
            return Err(Error::new(ErrorKind::Parse, format!("IR text can be at most {MAX_TEXT_MIB} MiB long")));
        }
        let tokens = tokens(text)?;
        let mut parser =
            Parser { tokens: &tokens, next: 0, depth: 0, callees: HashMap::new(), values: HashMap::new(), file: None };
        parser.version()?;
        let mut module: Option<Module> = None;
        for header in parser.declarations()? {
            let function = parser.function(&header)?;
            match &mut module {
                Some(module) => drop(module.add(function)),
                None => module = Some(Module::new(function)),
            }
        }
        let module = module.ok_or_else(|| parser.expected("a function"))?;
        verify(&module)?;
        Ok(module)
    }
}

/// A name, and the number that tells it from others of the same spelling.
type Label = (String, Option<u64>);

/// How the text spells a new value, and the variables that it stands for.
type Defined<'a> = (&'a str, Vec<Variable>);

struct Header<'a> {
    name: String,
    params: Vec<(Defined<'a>, Type)>,
    results: Vec<Type>,
    /// The file of the last location among the parameters.
    file: Option<Arc<Source>>,
    /// The place of the token that opens the body.
    body: usize,
}

struct Parser<'a> {
    tokens: &'a [Token<'a>],
    next: usize,
    depth: usize,
    callees: HashMap<Label, Callee>,
    values: HashMap<&'a str, Value>,
    file: Option<Arc<Source>>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a Kind<'a> {
        &self.tokens[self.next].kind
    }

    fn here(&self) -> &'a Location {
        &self.tokens[self.next].location
    }

    fn expected(&self, what: &str) -> Error {
        syntax_error(format!("expected {what}"), self.here())
    }

    fn eat(&mut self, kind: Kind<'_>) -> bool {
        let found = *self.peek() == kind;
        self.next += usize::from(found);
        found
    }

    fn mark(&mut self, mark: char) -> Result<()> {
        let spelling = if mark == '>' { "->".into() } else { mark.to_string() };
        if self.eat(Kind::Mark(mark)) { Ok(()) } else { Err(self.expected(&format!("`{spelling}`"))) }
    }

    fn end_of_line(&mut self) -> Result<()> {
        if self.eat(Kind::EndOfLine) { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    /// Takes a word that `read` accepts.
    fn word<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let Kind::Word(word) = self.peek() else { return Err(self.expected(what)) };
        let value = read(word).ok_or_else(|| self.expected(what))?;
        self.next += 1;
        Ok(value)
    }

    fn number<T: FromStr>(&mut self) -> Result<T> {
        self.word("a whole number", |word| word.parse().ok())
    }

    fn quoted(&mut self) -> Result<String> {
        let Kind::Quoted(text) = self.peek() else { return Err(self.expected("a string")) };
        self.next += 1;
        Ok(text.clone())
    }

    /// Items with commas between them, in parentheses.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.mark('(')?;
        let mut items = Vec::new();
        while !self.eat(Kind::Mark(')')) {
            if !items.is_empty() {
                self.mark(',')?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth > MAX_NESTING {
            return Err(syntax_error(format!("the text nests more than {MAX_NESTING} deep"), self.here()));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn version(&mut self) -> Result<()> {
        self.word("`overdub-ir` and a version", |word| (word == "overdub-ir").then_some(()))?;
        let location = self.here();
        let version: u32 = self.number()?;
        if version != TEXT_VERSION {
            let error =
                syntax_error(format!("this overdub reads version {TEXT_VERSION} of IR text, not {version}"), location);
            return Err(error.with_help("upgrade overdub"));
        }
        self.end_of_line()
    }

    fn declarations(&mut self) -> Result<Vec<Header<'a>>> {
        let mut headers = Vec::new();
        while *self.peek() != Kind::EndOfText {
            let is_host =
                self.word("`fn` or `host`", |word| matches!(word, "fn" | "host").then_some(word == "host"))?;
            let location = self.here();
            let label = self.label()?;
            let callee = if is_host {
                Callee::Host(self.host(&label)?)
            } else {
                let header = self.header(&label)?;
                let signature = Signature::new(header.params.iter().map(|(_, ty)| ty.clone()), header.results.clone());
                headers.push(header);
                Callee::Function(FunctionRef::new(FunctionId::from_index(headers.len() - 1), signature))
            };
            if self.callees.insert(label, callee).is_some() {
                return Err(syntax_error("this name is declared twice", location));
            }
            self.end_of_line()?;
        }
        Ok(headers)
    }

    fn label(&mut self) -> Result<Label> {
        self.mark('@')?;
        let name = self.quoted().or_else(|_| self.word("a name", |word| Some(word.to_owned())))?;
        Ok((name, if self.eat(Kind::Mark('#')) { Some(self.number()?) } else { None }))
    }

    fn result_types(&mut self) -> Result<Vec<Type>> {
        self.mark('>')?;
        self.list(Self::ty)
    }

    fn host(&mut self, label: &Label) -> Result<Host> {
        let signature = Signature::new(self.list(Self::ty)?, self.result_types()?);
        self.word("`effects`", |word| (word == "effects").then_some(()))?;
        let effects = self.list(|parser| parser.word("an effect", |word| Effects::from_name(&word.to_uppercase())))?;
        let consumed = if self.eat(Kind::Word("consumes")) { self.list(Self::number)? } else { Vec::new() };
        Ok(Host::unbound(label.0.clone(), signature, effects.into_iter().collect()).consuming(consumed))
    }

    /// Reads a function's header, and skips its body.
    fn header(&mut self, label: &Label) -> Result<Header<'a>> {
        self.file = None;
        let header = Header {
            name: label.0.clone(),
            params: self.list(Self::param)?,
            results: self.result_types()?,
            file: self.file.take(),
            body: self.next,
        };
        self.mark('{')?;
        let mut open = 1_usize;
        while open > 0 {
            match self.peek() {
                Kind::Mark('{') => open += 1,
                Kind::Mark('}') => open -= 1,
                Kind::EndOfText => return Err(self.expected("`}`")),
                _ => {}
            }
            self.next += 1;
        }
        Ok(header)
    }

    fn scalar(&mut self) -> Result<Scalar> {
        self.word("a type", |word| Scalar::ALL.iter().copied().find(|scalar| scalar.name() == word))
    }

    fn ty(&mut self) -> Result<Type> {
        let element = |parser: &mut Self| {
            parser.mark('[')?;
            let element = parser.nested(Self::ty)?;
            parser.mark(']').map(|()| element)
        };
        Ok(if *self.peek() == Kind::Mark('(') {
            Type::tuple(self.nested(|parser| parser.list(Self::ty))?)
        } else if self.eat(Kind::Mark('&')) {
            let access = if self.eat(Kind::Word("mut")) { Access::Mutable } else { Access::Shared };
            Type::view(element(self)?, access)
        } else if self.eat(Kind::Word("buffer")) {
            Type::buffer(element(self)?)
        } else if self.eat(Kind::Word("host")) {
            Type::Host(self.quoted()?.into())
        } else {
            self.scalar()?.into()
        })
    }

    fn value_name(&mut self) -> Result<&'a str> {
        self.mark('%')?;
        self.word("the name of a value", Some)
    }

    fn param(&mut self) -> Result<(Defined<'a>, Type)> {
        let name = self.value_name()?;
        self.mark(':')?;
        let ty = self.ty()?;
        Ok(((name, self.variables()?), ty))
    }

    /// Any number of `as name`s, each with or without a location.
    fn variables(&mut self) -> Result<Vec<Variable>> {
        let mut names = Vec::new();
        while self.eat(Kind::Word("as")) {
            let text = self.quoted().or_else(|_| self.word("a name", |word| Some(word.to_owned())))?;
            names.push(Arc::new((text.into(), self.location(Kind::Mark('@'))?)));
        }
        Ok(names)
    }

    /// Any number of `%name`s with commas between them. `rest` reads what follows each, given where it starts.
    fn value_names<T>(&mut self, rest: impl Fn(&mut Self, &'a Location) -> Result<T>) -> Result<Vec<(&'a str, T)>> {
        let mut names = Vec::new();
        while if names.is_empty() { *self.peek() == Kind::Mark('%') } else { self.eat(Kind::Mark(',')) } {
            let location = self.here();
            names.push((self.value_name()?, rest(self, location)?));
        }
        Ok(names)
    }

    fn operands(&mut self) -> Result<Values> {
        let names = self.value_names(|_, location| Ok(location))?;
        names.into_iter().map(|(name, location)| self.find(name, location)).collect()
    }

    fn find(&self, name: &str, location: &Location) -> Result<Value> {
        self.values.get(name).copied().ok_or_else(|| syntax_error(format!("%{name} is not defined"), location))
    }

    fn define(
        &mut self,
        ir: &Builder,
        names: impl IntoIterator<Item = Defined<'a>>,
        values: Values,
        location: &Location,
    ) -> Result<()> {
        for ((name, variables), value) in names.into_iter().zip(values) {
            variables.into_iter().for_each(|variable| ir.assign(value, variable));
            if self.values.insert(name, value).is_some() {
                return Err(syntax_error(format!("%{name} is defined twice"), location));
            }
        }
        Ok(())
    }

    fn function(&mut self, header: &Header<'a>) -> Result<Function> {
        (self.next, self.file) = (header.body, header.file.clone());
        self.values.clear();
        let location = self.here();
        let ir = Builder::new(&header.name, header.params.iter().map(|(_, ty)| ty.clone()));
        self.define(&ir, header.params.iter().map(|(name, _)| name.clone()), ir.params(), location)?;
        let results = self.block(&ir)?;
        let function = ir.finish(results);
        if function.signature().results != header.results {
            return Err(syntax_error(
                format!("the body has the type {}, unlike its header", function.signature()),
                location,
            ));
        }
        Ok(function)
    }

    /// Reads from `{` to `}`, and returns the yields.
    fn block(&mut self, ir: &Builder) -> Result<Values> {
        self.mark('{')?;
        self.end_of_line()?;
        while !matches!(self.peek(), Kind::Mark('}') | Kind::Word("yield")) {
            self.inst(ir)?;
        }
        let mut yields = Values::new();
        if self.eat(Kind::Word("yield")) {
            yields = self.operands()?;
            self.end_of_line()?;
        }
        self.mark('}').map(|()| yields)
    }

    fn region(&mut self, ir: &Builder) -> Result<Region> {
        let location = self.here();
        let params = if *self.peek() == Kind::Mark('(') { self.list(Self::param)? } else { Vec::new() };
        self.define(
            ir,
            params.iter().map(|(name, _)| name.clone()),
            ir.begin_region(params.iter().map(|(_, ty)| ty.clone())),
            location,
        )?;
        Ok(ir.end_region(self.nested(|parser| parser.block(ir))?))
    }

    fn inst(&mut self, ir: &Builder) -> Result<()> {
        let start = self.here();
        let names = self.value_names(|parser, _| parser.variables())?;
        if let [(name, variables)] = &names[..]
            && !variables.is_empty()
            && self.eat(Kind::EndOfLine)
        {
            let value = self.find(name, start)?;
            variables.iter().for_each(|variable| ir.assign(value, variable.clone()));
            return Ok(());
        }
        if !names.is_empty() {
            self.mark('=')?;
        }
        let here = self.here();
        let word = self.word("an op", Some)?;
        let (name, overflow) =
            word.strip_suffix(".checked").map_or((word, Overflow::Wrap), |name| (name, Overflow::Fail));
        let attribute = self.attribute(name)?;
        let operands = self.operands()?;
        let location = self.location(Kind::Word("at"))?;
        let mut regions = Vec::new();
        while if regions.is_empty() {
            matches!(self.peek(), Kind::Mark('(' | '{'))
        } else {
            self.eat(Kind::Word("else"))
        } {
            regions.push(self.region(ir)?);
        }
        let op = assemble(name, attribute, &operands, &regions);
        let op = op.ok_or_else(|| {
            syntax_error(
                format!("`{name}` is no op with {} operands and {} regions", operands.len(), regions.len()),
                here,
            )
        })?;
        let count = result_types(&ir.function(), &op).map_err(|reason| syntax_error(reason, here))?.len();
        if count != names.len() {
            return Err(syntax_error(format!("`{name}` has {count} results here, not {}", names.len()), here));
        }
        ir.set_location(location.as_ref());
        ir.set_overflow(overflow);
        self.define(ir, names, ir.push(op), here)?;
        self.end_of_line()
    }

    fn literal(&mut self, ty: Scalar) -> Result<Literal> {
        self.word(&format!("a value of type {ty}"), |word| literal(ty, word))
    }

    /// An element type, then every scalar of every element in one list.
    fn data(&mut self) -> Result<Data> {
        let (location, element) = (self.here(), self.ty()?);
        if !element.is_element() {
            return Err(syntax_error("the elements of data must be made of scalars", location));
        }
        let (leaves, size, mut bytes) = (element.leaves(), element.size() as usize, Vec::new());
        let mut next_leaf = 0;
        self.list(|parser| {
            if next_leaf == 0 {
                bytes.resize(bytes.len() + size, 0);
            }
            let ((offset, ty), start) = (leaves[next_leaf], bytes.len() - size);
            next_leaf = (next_leaf + 1) % leaves.len();
            parser.literal(ty).map(|value| packed::write(&mut bytes[start + offset as usize..], value))
        })?;
        let array = Array::from_bytes(&element, &bytes).filter(|_| next_leaf == 0);
        array.map(Data::from).ok_or_else(|| syntax_error("the data ends within an element", location))
    }

    fn attribute(&mut self, op: &str) -> Result<Attribute> {
        Ok(match op {
            "const" => {
                let ty = self.scalar()?;
                Attribute::Literal(self.literal(ty)?)
            }
            "cast" | "placeholder" => Attribute::Type(self.ty()?),
            "field" => Attribute::Field(self.number()?),
            "part" => Attribute::Fields(self.number()?, self.number()?),
            "data" => Attribute::Data(self.data()?),
            "assert" => Attribute::Message(self.quoted()?),
            "call" => {
                let location = self.here();
                let label = self.label()?;
                Attribute::Callee(
                    self.callees
                        .get(&label)
                        .cloned()
                        .ok_or_else(|| syntax_error("this callee is not declared", location))?,
                )
            }
            _ => Attribute::None,
        })
    }

    fn location(&mut self, prefix: Kind<'_>) -> Result<Option<Location>> {
        if !self.eat(prefix) {
            return Ok(None);
        }
        if let Ok(file) = self.quoted() {
            self.file = Some(Source::new(&file, 1, ""));
            self.mark(':')?;
        }
        let file = self
            .file
            .clone()
            .ok_or_else(|| self.expected("a file name, since this is the function's first location"))?;
        let line = self.number()?;
        self.mark(':')?;
        Ok(Some(Location::new(&file, line, self.number()?, 1)))
    }
}

/// What stands between an op's name and its operands.
enum Attribute {
    None,
    Literal(Literal),
    Type(Type),
    Field(u32),
    Fields(u32, u32),
    Data(Data),
    Message(String),
    Callee(Callee),
}

fn assemble(name: &str, attribute: Attribute, operands: &[Value], regions: &[Region]) -> Option<Op> {
    Some(match (name, attribute, operands, regions) {
        ("const", Attribute::Literal(literal), [], []) => Op::Const(literal),
        ("cast", Attribute::Type(to), &[value], []) => Op::Cast(value, to.as_scalar()?),
        ("placeholder", Attribute::Type(ty), [], []) => Op::Placeholder(ty),
        ("tuple", _, fields, []) => Op::Tuple(fields.into()),
        ("field", Attribute::Field(field), &[tuple], []) => Op::Field(tuple, field),
        ("len", _, &[view], []) => Op::Len(view),
        ("load", _, &[view, index], []) => Op::Load(view, index),
        ("store", _, &[view, index, value], []) => Op::Store(view, index, value),
        ("subview", _, &[view, start, end], []) => Op::Subview(view, start, end),
        ("part", Attribute::Fields(field, count), &[view, index], []) => Op::Part(view, index, field, count),
        ("data", Attribute::Data(data), [], []) => Op::Data(data),
        ("share", _, &[view], []) => Op::Share(view),
        ("alloc", _, &[element, len], []) => Op::Alloc(element, len),
        ("push", _, &[buffer, element], []) => Op::Push(buffer, element),
        ("truncate", _, &[buffer, len], []) => Op::Truncate(buffer, len),
        ("view", _, &[buffer], []) => Op::View(buffer),
        ("drop", _, &[handle], []) => Op::Drop(handle),
        ("assert", Attribute::Message(message), &[holds], []) => Op::Assert(holds, message.into()),
        ("call", Attribute::Callee(callee), arguments, []) => Op::Call(callee, arguments.into()),
        ("if", _, &[condition], &[then, otherwise]) => Op::If(condition, then, otherwise),
        ("for", _, &[start, end, ref carried @ ..], &[body]) => Op::For { start, end, carried: carried.into(), body },
        ("loop", _, carried, &[body]) => Op::Loop { carried: carried.into(), body },
        (_, _, operands, []) => ScalarOp::ALL.iter().find(|op| op.name() == name)?.with(operands)?,
        _ => return None,
    })
}

fn literal(ty: Scalar, word: &str) -> Option<Literal> {
    if let Some(digits) = word.strip_prefix("0x") {
        let bits = u64::from_str_radix(digits, 16).ok()?;
        return Some(Literal::from_bits(ty, bits)).filter(|literal| literal.bits() == bits);
    }
    match ty {
        Scalar::Bool => word.parse::<bool>().ok().map(Literal::from),
        Scalar::F32 => word.parse::<f32>().ok().map(Literal::from),
        Scalar::F64 => word.parse::<f64>().ok().map(Literal::from),
        _ => word
            .parse()
            .ok()
            .and_then(|number| Some(Literal::from_int(ty, number)).filter(|literal| literal.int() == number)),
    }
}
