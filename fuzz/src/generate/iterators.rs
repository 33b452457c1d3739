//! Iterator chains and closures. A chain keeps its variables borrowed until the enclosing scope ends.

use super::Generator;
use super::scope::Access;
use super::types::{BOOL, Callable, Mode, Param, Scalar, Ty, USIZE, join};

/// What an iterator yields.
#[derive(Clone)]
pub enum Item {
    One(Param),
    Pair(Box<[Item; 2]>),
    /// A reference to an item, as `filter` lends it.
    Lent(Box<Item>),
}

pub struct Chain {
    pub text: String,
    pub item: Item,
    has_exact_size: bool,
    is_double_ended: bool,
    /// Whether `zip` gets its items by index, and so never makes a spare one.
    is_indexed: bool,
    calls: Calls,
}

/// What std may choose about the calls of a chain's closures. See the limits in `docs/subset.md`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Calls {
    None,
    /// After `map`, whether to make an item that `zip` would discard.
    Mapped,
    /// After `map` and `skip`, also whether to make the skipped items if none follows.
    Skipped,
    /// Nothing, since `filter` hides the length.
    Filtered,
}

impl Chain {
    fn new(text: String, item: Item, has_exact_size: bool, is_indexed: bool) -> Chain {
        Chain { text, item, has_exact_size, is_double_ended: true, is_indexed, calls: Calls::None }
    }

    /// Leaves std no choice of which items to make.
    fn hide_length(&mut self) {
        self.text += ".filter(|_| true)";
        (self.has_exact_size, self.is_double_ended, self.calls) = (false, false, Calls::Filtered);
    }
}

impl From<Ty> for Item {
    fn from(ty: Ty) -> Item {
        Item::One(Param { mode: Mode::Value, ty })
    }
}

impl Item {
    fn is_copy(&self) -> bool {
        match self {
            Item::One(param) => param.mode != Mode::Mutable,
            Item::Pair(pair) => pair.iter().all(Item::is_copy),
            Item::Lent(_) => true,
        }
    }
}

impl Generator {
    pub fn item_pattern(&mut self, item: &Item) -> String {
        match item {
            Item::One(Param { mode: Mode::Value, ty }) => self.irrefutable(ty),
            Item::One(Param { mode: Mode::Shared, ty }) if ty.is_copy() && self.chance(50) => {
                format!("&({})", self.irrefutable(ty))
            }
            Item::One(Param { mode, ty }) => self.binding(ty, *mode, false),
            Item::Pair(pair) => format!("({}, {})", self.item_pattern(&pair[0]), self.item_pattern(&pair[1])),
            Item::Lent(item) => format!("&({})", self.item_pattern(item)),
        }
    }

    fn enter_closure(&mut self, result: Option<&Ty>) {
        self.scope.targets.clear();
        self.scope.is_directly_in_loop = false;
        self.scope.result = result.cloned();
        self.scope.repetitions += 1;
    }

    /// A closure that only reads its surroundings.
    pub fn lambda(&mut self, params: &[&Item], result: &Ty, depth: u32) -> String {
        self.borrowing(Mode::Shared, |this| {
            this.enter_closure(Some(result));
            let patterns = join(params.iter().map(|item| this.item_pattern(item)));
            let body = this.expr(result, depth.max(1));
            // `?` alone doesn't say which type it returns.
            if body.contains('?') {
                format!("|{patterns}| -> {result} {{ {body} }}")
            } else {
                format!("|{patterns}| {body}")
            }
        })
    }

    pub fn let_closure(&mut self, depth: u32) -> String {
        let (name, capture) = (self.fresh("f"), self.pick(&[Mode::Value, Mode::Shared, Mode::Mutable]));
        let params: Vec<Param> = (0..self.random.u8(..3)).map(|_| self.any_param()).collect();
        let result = self.any_type(0);
        let closure = |this: &mut Self| {
            this.enter_closure(Some(&result));
            this.scope.is_in_long_loop = true;
            for variable in &mut this.scope.variables {
                if capture == Mode::Value && (variable.mode != Mode::Value || !variable.ty.is_copy()) {
                    variable.access = Access::Hidden;
                }
            }
            let params =
                join(params.iter().map(|param| format!("{}: {param}", this.binding(&param.ty, param.mode, false))));
            let count = this.random.u8(..2);
            format!("|{params}| -> {result} {{\n{}{}\n}}", this.statements(count, depth), this.expr(&result, 2))
        };
        let closure = match capture {
            Mode::Value => format!("move {}", self.scoped(closure)),
            _ => self.borrowing(capture, closure),
        };
        let is_mutating = capture != Mode::Shared;
        let ty = Ty::Closure(Callable { params, result, is_mutating }.into());
        self.declare(&name, Param { mode: Mode::Value, ty }, is_mutating);
        format!(
            "let {}{name} = {closure};\n{}",
            if is_mutating { "mut " } else { "" },
            self.call_statement(1).unwrap_or_default()
        )
    }

    /// A range of a few integers, often at an end of its type.
    fn short_range(&mut self) -> Chain {
        let ty = if self.chance(50) { USIZE } else { self.any_integer() };
        let (is_inclusive, count) = (self.chance(35), self.random.u8(1..5));
        let (start, end) = match self.random.u8(..6) {
            0 => (format!("{ty}::MAX - {count}"), format!("{ty}::MAX")),
            1 => (format!("{ty}::MIN"), format!("{ty}::MIN + {count}")),
            2 => (format!("{} % 3", self.leaf(&ty.into())), format!("{} % 5", self.expr(&ty.into(), 1))),
            3 => (format!("0{ty}"), format!("({} & 3)", self.leaf(&ty.into()))),
            _ => (format!("0{ty}"), count.to_string()),
        };
        let has_exact_size = if is_inclusive { ty.bits() <= 16 } else { ty.bits() <= 32 || ty == USIZE };
        let text = format!("({start}{}{end})", if is_inclusive { "..=" } else { ".." });
        Chain::new(text, Ty::from(ty).into(), has_exact_size, !is_inclusive)
    }

    fn source(&mut self, may_write: bool) -> Chain {
        let mode = if may_write && self.chance(45) { Mode::Mutable } else { Mode::Shared };
        let Some((slice, element)) = self.chance(65).then(|| self.slice(mode, &|_| true)).flatten() else {
            return self.short_range();
        };
        let (size, suffix) = (self.random.u8(1..4), if mode == Mode::Mutable { "_mut" } else { "" });
        let (method, mode, ty) = match self.random.u8(..10) {
            0 if mode == Mode::Shared => (format!("windows({size})"), mode, Ty::Slice(element.into())),
            1 => (format!("chunks{}{suffix}({size})", self.pick(&["", "_exact"])), mode, Ty::Slice(element.into())),
            2..5 if mode == Mode::Shared => ("iter().copied()".into(), Mode::Value, element),
            _ => (format!("iter{suffix}()"), mode, element),
        };
        let slice = slice.strip_suffix("[..]").unwrap_or(&slice);
        Chain::new(format!("{slice}.{method}"), Item::One(Param { mode, ty }), true, true)
    }

    pub fn chain(&mut self, may_write: bool, depth: u32) -> Chain {
        let mut chain = self.source(may_write);
        if !chain.text.starts_with('(') && std::mem::replace(&mut self.scope.is_in_long_loop, true) {
            chain.text += ".take(3)";
            chain.is_indexed = false;
        }
        for _ in 0..self.pick(&[0, 0, 1, 1, 2, 3]) {
            let adaptor = self.adaptor(&mut chain, may_write, depth);
            chain.text += &adaptor;
        }
        chain
    }

    fn adaptor(&mut self, chain: &mut Chain, may_write: bool, depth: u32) -> String {
        let (item, was_double_ended) = (chain.item.clone(), chain.is_double_ended);
        let was_indexed = std::mem::take(&mut chain.is_indexed);
        // Most adaptors can run backwards only if they know their length.
        chain.is_double_ended &= chain.has_exact_size;
        match self.random.u8(..12) {
            0 | 1 if was_double_ended => {
                chain.is_double_ended = true;
                ".rev()".into()
            }
            2 | 3 => {
                let ty = self.any_type(0);
                (chain.item, chain.is_double_ended) = (ty.clone().into(), was_double_ended);
                (chain.is_indexed, chain.calls) = (was_indexed, chain.calls.max(Calls::Mapped));
                format!(".map({})", self.lambda(&[&item], &ty, depth))
            }
            4 | 5 if item.is_copy() => {
                (chain.has_exact_size, chain.is_double_ended, chain.calls) = (false, was_double_ended, Calls::Filtered);
                format!(".filter({})", self.lambda(&[&Item::Lent(item.into())], &BOOL.into(), depth))
            }
            6 | 7 => {
                let other = self.source(may_write);
                chain.is_indexed = was_indexed && other.is_indexed;
                if !chain.is_indexed && matches!(chain.calls, Calls::Mapped | Calls::Skipped) {
                    chain.hide_length();
                }
                chain.item = Item::Pair([item, other.item].into());
                chain.has_exact_size &= other.has_exact_size;
                chain.is_double_ended &= other.has_exact_size;
                format!(".zip({})", other.text)
            }
            8 => format!(".step_by({}{})", if self.takes_risk() { "" } else { "1 + " }, self.small()),
            9 => {
                if chain.calls == Calls::Skipped {
                    chain.hide_length();
                }
                format!(".take({})", self.small())
            }
            10 => {
                if chain.calls == Calls::Mapped {
                    chain.calls = Calls::Skipped;
                }
                format!(".skip({})", self.small())
            }
            _ => {
                chain.is_indexed = was_indexed;
                chain.item = Item::Pair([Ty::from(USIZE).into(), item].into());
                ".enumerate()".into()
            }
        }
    }

    /// An iterator over values of type `ty`.
    pub fn values(&mut self, ty: &Ty, depth: u32) -> String {
        let Chain { text, item, .. } = self.chain(false, depth);
        match &item {
            Item::One(Param { mode: Mode::Value, ty: same }) if same == ty => text,
            Item::One(Param { mode: Mode::Shared, ty: same }) if same == ty => text + ".copied()",
            _ => format!("{text}.map({})", self.lambda(&[&item], ty, depth)),
        }
    }

    /// A chain that ends in a value of type `ty`.
    pub fn reduction(&mut self, ty: &Ty, depth: u32) -> Option<String> {
        if self.scope.repetitions > 2 {
            return None;
        }
        let is_int = |ty: &Ty| ty.scalar().is_some_and(Scalar::is_int);
        self.scoped(|this| {
            let choice = this.random.u8(..6);
            match ty {
                Ty::Option(value) if is_int(value) && choice < 4 => {
                    return Some(format!("{}.{}()", this.values(value, depth), this.word("min max")));
                }
                Ty::Scalar(scalar) if scalar.is_number() && choice < 3 => {
                    return Some(format!("{}.{}::<{ty}>()", this.values(ty, depth), this.word("sum sum sum product")));
                }
                _ => {}
            }
            let Chain { text, item, .. } = this.chain(false, depth);
            let test = |this: &mut Self| this.lambda(&[&item], &BOOL.into(), depth);
            match choice {
                0..5 if *ty == BOOL.into() => Some(format!("{text}.{}({})", this.word("any all"), test(this))),
                3 if is_int(ty) => this.convert(text + ".count()", &USIZE.into(), ty),
                4 if is_int(ty) => Some(format!("({text}.position({}).unwrap_or(99) as {ty})", test(this))),
                _ => Some(format!(
                    "{text}.fold({}, {})",
                    this.leaf(ty),
                    this.lambda(&[&ty.clone().into(), &item], ty, depth)
                )),
            }
        })
    }

    pub fn for_each(&mut self, depth: u32) -> String {
        self.scoped(|this| {
            let Chain { text, item, .. } = this.chain(true, 1);
            this.enter_closure(None);
            format!("{text}.for_each(|{}| {});", this.item_pattern(&item), this.block(depth))
        })
    }
}
