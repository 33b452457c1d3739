//! Tokens to a statement.
//!
//! ```text
//! name [ "[" subscripts "]" ] ( ":=" | "=" | "+=" ) expr { "|>" function } { "," index "in" expr ".." expr }
//! ```

use std::collections::HashSet;

use crate::lex::{Token, tokens};
use crate::{
    Expr, ExprId, Index, IndexId, Kind, Mistake, Mode, Operand, OperandId, Role, Span, Statement, Subscript, builtins,
};

/// The parser recurses this deep at most, which fits any stack.
const MAX_NESTING: usize = 100;
const MAX_INDICES: usize = 32;
const MAX_TEXT_KIB: usize = 64;
/// Names are looked up one by one.
const MAX_NAMES: usize = 1024;

/// Each mark with its op and how tightly it binds.
const OPERATORS: [(&str, &str, u8); 15] = [
    ("||", "or", 1),
    ("&&", "and", 2),
    ("==", "eq", 3),
    ("!=", "ne", 3),
    ("<", "lt", 3),
    ("<=", "le", 3),
    (">", "gt", 3),
    (">=", "ge", 3),
    ("|", "or", 4),
    ("&", "and", 5),
    ("+", "add", 6),
    ("-", "sub", 6),
    ("*", "mul", 7),
    ("/", "div", 7),
    ("%", "rem", 7),
];

type Parsed<T = ExprId> = Result<T, Mistake>;

struct Parser<'a> {
    tokens: Vec<(Token<'a>, Span)>,
    place: usize,
    depth: usize,
    index_names: HashSet<&'a str>,
    is_in_range: bool,
    statement: Statement,
}

pub fn statement(text: &str) -> Parsed<Statement> {
    if text.len() > MAX_TEXT_KIB << 10 {
        return Err(Mistake::new(format!("a statement can be at most {MAX_TEXT_KIB} KiB long"), &(0..0)));
    }
    let tokens = tokens(text)?;
    let statement = Statement {
        text: text.into(),
        name: String::new(),
        mode: Mode::Define,
        target: None,
        left: Vec::new(),
        right: 0,
        exprs: Vec::new(),
        indices: Vec::new(),
        operands: Vec::new(),
    };
    let index_names = index_names(&tokens);
    let mut parser = Parser { tokens, place: 0, depth: 0, index_names, is_in_range: false, statement };
    parser.whole()?;
    Ok(parser.statement)
}

/// A name is an index if it stands alone in brackets anywhere, or is given a range.
fn index_names<'a>(tokens: &[(Token<'a>, Span)]) -> HashSet<&'a str> {
    let (mut names, mut brackets) = (HashSet::new(), 0_usize);
    for window in tokens.windows(3) {
        match [window[0].0, window[1].0, window[2].0] {
            [_, Token::Mark("["), _] => brackets += 1,
            [_, Token::Mark("]"), _] => brackets = brackets.saturating_sub(1),
            [Token::Mark("$") | Token::Name("as"), ..] | [.., Token::Mark("[" | "(")] => {}
            [_, Token::Name(name), next] if brackets > 0 || next == Token::Name("in") => drop(names.insert(name)),
            _ => {}
        }
    }
    names
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Token<'a> {
        self.tokens.get(self.place + ahead).map_or(Token::End, |token| token.0)
    }

    fn span(&self) -> Span {
        self.tokens[self.place].1.clone()
    }

    fn takes(&mut self, token: Token<'_>) -> bool {
        let is_next = self.peek(0) == token;
        self.place += usize::from(is_next);
        is_next
    }

    fn takes_mark(&mut self, mark: &'static str) -> bool {
        self.takes(Token::Mark(mark))
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        let found = match self.peek(0) {
            Token::End => "the end".into(),
            _ => format!("`{}`", &self.statement.text[self.span()]),
        };
        Err(Mistake::new(format!("expected {what}, found {found}"), &self.span()))
    }

    fn require(&mut self, mark: &'static str) -> Parsed<()> {
        if self.takes_mark(mark) { Ok(()) } else { self.expected(&format!("`{mark}`")) }
    }

    fn name(&mut self, what: &str) -> Parsed<(&'a str, Span)> {
        let (Token::Name(name), span) = (self.peek(0), self.span()) else { return self.expected(what) };
        self.place += 1;
        Ok((name, span))
    }

    /// Adds an expression that runs from `start` to the last token taken.
    fn push(&mut self, kind: Kind, args: Vec<ExprId>, start: usize) -> ExprId {
        let span = start..self.tokens[self.place - 1].1.end;
        self.statement.exprs.push(Expr { kind, args, span, is_parenthesised: false, reduces: Vec::new() });
        self.statement.exprs.len() - 1
    }

    fn start_of(&self, expr: ExprId) -> usize {
        self.statement.exprs[expr].span.start
    }

    fn operand(&mut self, name: &str, span: &Span, role: Role) -> Parsed<OperandId> {
        let describe = |role| match role {
            Role::Array(0) => "a scalar".into(),
            Role::Array(rank) => format!("an array of rank {rank}"),
            Role::Size => "an integer in a subscript or range".into(),
            Role::Function(arity) => format!("a function of {arity} arguments"),
        };
        if role != Role::Size && self.index_names.contains(name) {
            let message = format!("`{name}` is {} here, but an index elsewhere", describe(role));
            return Err(Mistake::new(message, span).help(format!("for a variable in a subscript, write `${name}`")));
        }
        let operands = &mut self.statement.operands;
        match operands.iter().position(|operand| operand.name == name) {
            Some(known) if operands[known].role == role => Ok(known),
            Some(known) => {
                let (here, before) = (describe(role), describe(operands[known].role));
                let mistake = Mistake::new(format!("`{name}` is {here} here, but {before} before"), span);
                let is_size = role == Role::Size || operands[known].role == Role::Size;
                Err(match [role, operands[known].role] {
                    [Role::Size, Role::Array(1..)] => mistake.help("put the length in a variable first"),
                    _ if is_size => mistake.help(format!("write `${name}` in both places")),
                    _ => mistake,
                })
            }
            None if operands.len() == MAX_NAMES => {
                Err(Mistake::new(format!("a statement names at most {MAX_NAMES} arrays, numbers and functions"), span))
            }
            None => {
                operands.push(Operand { name: name.into(), span: span.clone(), role });
                Ok(operands.len() - 1)
            }
        }
    }

    fn whole(&mut self) -> Parsed<()> {
        let (name, span) = self.name("the name of the result")?;
        self.statement.name = name.into();
        if self.takes_mark("[") {
            self.statement.left = self.list("]", |parser| {
                let expr = parser.binary(0)?;
                Ok(Subscript { expr, is_rebased: parser.takes_mark("+") && parser.takes(Token::Name("_")) })
            })?;
        }
        self.statement.indices.iter_mut().for_each(|index| index.is_free = true);
        let modes = [(":=", Mode::Define), ("=", Mode::Assign), ("+=", Mode::Add)];
        let Some((_, mode)) = modes.into_iter().find(|(mark, _)| self.takes_mark(mark)) else {
            return self.expected("`:=`, `=` or `+=`");
        };
        self.statement.mode = mode;
        if mode != Mode::Define {
            self.statement.target = Some(self.operand(name, &span, Role::Array(self.statement.left.len()))?);
        }
        let mut right = self.binary(0)?;
        crate::resolve::sum_terms(&mut self.statement, right);
        while self.takes_mark("|>") {
            let (name, span) = self.name("a function")?;
            right = self.call(name, &span, vec![right], self.start_of(right))?;
            if let Kind::Reduce(_) = self.statement.exprs[right].kind {
                return Err(Mistake::new(format!("`{name}` can't follow `|>`, which comes after the sum"), &span)
                    .help(format!("put it around the terms, as in `{name}(a[i])`")));
            }
        }
        self.statement.right = right;
        while self.takes_mark(",") && self.peek(0) != Token::End {
            self.range()?;
        }
        if self.peek(0) == Token::End { Ok(()) } else { self.expected("an operator or `,`") }
    }

    fn range(&mut self) -> Parsed<()> {
        let (name, span) = self.name("a range, as in `i in 0..3`")?;
        if !self.takes(Token::Name("in")) {
            return self.expected("`in`");
        }
        self.is_in_range = true;
        let start = self.binary(0)?;
        let is_inclusive = self.takes_mark("..=");
        if !is_inclusive {
            self.require("..")?;
        }
        let mut end = self.binary(0)?;
        if is_inclusive {
            let one = self.push(Kind::Int(1), Vec::new(), self.start_of(end));
            end = self.push(Kind::Op("add"), vec![end, one], self.start_of(end));
        }
        let Some(index) = self.statement.indices.iter_mut().find(|index| index.name == name) else {
            return Err(Mistake::new(format!("`{name}` has a range, but is never used"), &span));
        };
        match index.range.replace([start, end]) {
            Some(_) => Err(Mistake::new(format!("`{name}` has two ranges"), &span)),
            None => Ok(()),
        }
    }

    fn list<T>(&mut self, close: &'static str, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.takes_mark(close) {
            items.push(item(self)?);
            if !self.takes_mark(",") && self.peek(0) != Token::Mark(close) {
                return self.expected(&format!("`,` or `{close}`"));
            }
        }
        Ok(items)
    }

    /// Operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Parsed {
        let mut left = self.unary()?;
        while self.takes(Token::Name("as")) {
            let Some(ty) = (if let Token::Name(name) = self.peek(0) { builtins::type_named(name) } else { None })
            else {
                return self.expected("a type of number");
            };
            self.place += 1;
            left = self.push(Kind::Cast(ty), vec![left], self.start_of(left));
        }
        while let Some(&(_, op, strength)) = OPERATORS.iter().find(|known| self.peek(0) == Token::Mark(known.0))
            && strength > floor
            && (op, self.peek(1)) != ("add", Token::Name("_"))
        {
            self.place += 1;
            let right = self.binary(strength)?;
            left = self.push(Kind::Op(op), vec![left, right], self.start_of(left));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        if self.depth == MAX_NESTING {
            return Err(Mistake::new(format!("this is nested more than {MAX_NESTING} deep"), &self.span()));
        }
        self.depth += 1;
        let start = self.span().start;
        let expr = match [("-", "neg"), ("!", "not")].into_iter().find(|(mark, _)| self.takes_mark(mark)) {
            Some((_, op)) => self.unary().map(|operand| self.push(Kind::Op(op), vec![operand], start)),
            None => self.power(),
        };
        self.depth -= 1;
        expr
    }

    fn power(&mut self) -> Parsed {
        let mut base = self.atom()?;
        while self.takes_mark(".") {
            let (name, span) = self.name("a method")?;
            self.require("(")?;
            let args = [vec![base], self.list(")", |parser| parser.binary(0))?].concat();
            base = self.call(name, &span, args, self.start_of(base))?;
        }
        if !(self.takes_mark("^") || self.takes_mark("**")) {
            return Ok(base);
        }
        let exponent = self.unary()?;
        Ok(self.push(Kind::Op("powf"), vec![base, exponent], self.start_of(base)))
    }

    fn call(&mut self, name: &str, span: &Span, args: Vec<ExprId>, start: usize) -> Parsed {
        let kind = match builtins::function(name, args.len()) {
            Some(kind) => kind,
            None if (1..4).any(|arity| builtins::function(name, arity).is_some()) => {
                let mistake = Mistake::new(format!("`{name}` doesn't take {} arguments", args.len()), span);
                return Err(mistake.help(format!("name a function of your own by a path, such as `self::{name}`")));
            }
            None => Kind::Call(self.operand(name, span, Role::Function(args.len()))?),
        };
        Ok(self.push(kind, args, start))
    }

    fn atom(&mut self) -> Parsed {
        let (token, span) = (self.peek(0), self.span());
        if !matches!(token, Token::Name(_) | Token::Number(_) | Token::Mark("(" | "$")) {
            return self.expected("a value");
        }
        self.place += 1;
        let (kind, args) = match token {
            Token::Mark("(") => {
                let inner = self.binary(0)?;
                self.require(")")?;
                let expr = &mut self.statement.exprs[inner];
                (expr.is_parenthesised, expr.span) = (true, span.start..self.tokens[self.place - 1].1.end);
                return Ok(inner);
            }
            Token::Number(digits) => (number(digits, &span)?, Vec::new()),
            Token::Name(name @ ("true" | "false")) => (Kind::Bool(name == "true"), Vec::new()),
            Token::Name("if") => {
                return Err(Mistake::new("index notation has no `if`", &span)
                    .help("write `select(condition, a, b)`, or call an annotated function"));
            }
            Token::Name("_") => {
                return Err(Mistake::new("`_` can only end a subscript on the left, as in `d[i + _]`", &span));
            }
            Token::Name(name) if self.takes_mark("(") => {
                let args = self.list(")", |parser| parser.binary(0))?;
                return self.call(name, &span, args, span.start);
            }
            Token::Name(name) if self.takes_mark("[") => {
                let args = self.list("]", |parser| parser.binary(0))?;
                (Kind::Element(self.operand(name, &span, Role::Array(args.len()))?), args)
            }
            Token::Name(name) if self.index_names.contains(name) => (Kind::Index(self.index(name, &span)?), Vec::new()),
            Token::Name(name) if self.is_in_range => (Kind::Size(self.operand(name, &span, Role::Size)?), Vec::new()),
            Token::Name(name) => (Kind::Element(self.operand(name, &span, Role::Array(0))?), Vec::new()),
            _ => {
                let (name, span) = self.name("a variable")?;
                (Kind::Size(self.operand(name, &span, Role::Size)?), Vec::new())
            }
        };
        Ok(self.push(kind, args, span.start))
    }

    fn index(&mut self, name: &str, span: &Span) -> Parsed<IndexId> {
        let indices = &mut self.statement.indices;
        match indices.iter().position(|index| index.name == name) {
            Some(known) => Ok(known),
            None if indices.len() == MAX_INDICES => {
                Err(Mistake::new(format!("a statement has at most {MAX_INDICES} indices"), span))
            }
            None => {
                indices.push(Index { name: name.into(), span: span.clone(), range: None, is_free: false });
                Ok(indices.len() - 1)
            }
        }
    }
}

fn number(text: &str, span: &Span) -> Parsed<Kind> {
    let digits = text.replace('_', "");
    match digits.parse() {
        Ok(int) => Ok(Kind::Int(int)),
        Err(_) if digits.parse::<f64>().is_ok() => Ok(Kind::Float(digits)),
        Err(_) => Err(Mistake::new(format!("`{text}` is not a number"), span)
            .help("a number is decimal and has no suffix, and a product needs `*`")),
    }
}
