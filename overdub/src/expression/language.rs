//! What the names in an expression stand for.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use overdub_ir::{Result, Scalar};

use super::lex::is_name;
use super::tree::{Item, Place, Tree};
use super::{Expression, Operator, mismatch, parse};
use crate::array::Float;

/// The variables and operators of expressions over `T`. It is cheap to clone, and a whole population can share one.
///
/// ```
/// use overdub::expression::{Language, Operator};
///
/// #[overdub::overdub]
/// fn relu(x: f64) -> f64 {
///     if x > 0.0 { x } else { 0.0 }
/// }
///
/// let language = Language::<f64>::with_variables(["x", "y"])?.with_operator(Operator::custom("relu", relu)?)?;
/// assert_eq!(language.parse("relu(y - x)")?.value(&[1.0, 3.0])?, 2.0);
/// # Ok::<(), overdub::Error>(())
/// ```
pub struct Language<T = f64> {
    names: Arc<Names>,
    float: PhantomData<fn() -> T>,
}

#[derive(Clone, Default)]
pub(super) struct Names {
    variables: Vec<String>,
    features: HashMap<String, u32>,
    /// Whether an unknown variable is an error, and is not added.
    is_fixed: bool,
    /// Those that are not built in.
    operators: Vec<Operator>,
}

impl Names {
    pub fn feature(&self, name: &str) -> Option<u32> {
        self.features.get(name).copied()
    }

    /// The number of the variable, which is added if it is new and may be.
    pub fn feature_or_new(self: &mut Arc<Self>, name: &str) -> Result<u32> {
        match self.feature(name) {
            Some(feature) => Ok(feature),
            None if self.is_fixed => {
                let listed =
                    self.variables.iter().take(20).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
                let help = match self.variables.len() {
                    0 => "there are none".into(),
                    1..=20 => format!("the variables are {listed}"),
                    count => format!("the {count} variables begin with {listed}"),
                };
                Err(mismatch(format!("`{name:.60}` is not a variable")).with_help(help))
            }
            None => Ok(Arc::make_mut(self).push(name)),
        }
    }

    fn push(&mut self, name: &str) -> u32 {
        self.features.insert(name.into(), self.variables.len() as u32);
        self.variables.push(name.into());
        self.variables.len() as u32 - 1
    }

    pub fn operator(&self, name: &str) -> Option<Operator> {
        Operator::built_in(name).or_else(|| self.operators.iter().copied().find(|operator| operator.name() == name))
    }

    /// The names that text can call, in order.
    pub fn functions(&self) -> Vec<&str> {
        let all = Operator::BUILT_IN.iter().chain(&self.operators).map(|operator| operator.name());
        let mut names: Vec<&str> = all.filter(|name| is_name(name) && self.operator(name).is_some()).collect();
        names.sort_unstable();
        names
    }

    fn admit(self: &mut Arc<Self>, operator: Operator, ty: Scalar) -> Result<()> {
        let Operator::Custom(custom) = operator else { return Ok(()) };
        if self.operators.contains(&operator) {
            return Ok(());
        } else if custom.ty() != ty {
            return Err(mismatch(format!(
                "`{operator}` is a function of {}, but the expression is of {ty}",
                custom.ty()
            )));
        } else if self.operator(operator.name()).is_some() {
            return Err(mismatch(format!("the language has another operator called `{operator}`")));
        }
        Arc::make_mut(self).operators.push(operator);
        Ok(())
    }
}

/// What a language needs to take in a part of another expression. It is empty if they have the same one.
pub(super) struct Import(Option<(Arc<Names>, Vec<u32>)>);

impl Import {
    pub fn push_copy(&self, tree: &mut Tree, donor: &Tree, part: Place) -> Place {
        let first = tree.entries().len();
        tree.push_copy(donor, part);
        self.0.iter().for_each(|(_, features)| tree.renumber(first, features));
        tree.entries().len() as Place - 1
    }

    pub fn finish<T>(self, language: &mut Language<T>) {
        self.0.into_iter().for_each(|(names, _)| language.names = names);
    }
}

impl<T: Float> Language<T> {
    /// The built-in operators, and no variables yet. An expression gains each variable that it meets.
    pub fn new() -> Language<T> {
        Language { names: Arc::default(), float: PhantomData }
    }

    /// The built-in operators and just these variables, which are the features in this order.
    ///
    /// # Errors
    /// A name is repeated, is `inf` or `NaN`, or isn't letters, digits and `_` with no digit first.
    pub fn with_variables(variables: impl IntoIterator<Item: AsRef<str>>) -> Result<Language<T>> {
        let mut names = Names { is_fixed: true, ..Names::default() };
        for name in variables {
            let name = name.as_ref();
            if !is_name(name) || matches!(name, "inf" | "NaN") {
                return Err(mismatch(format!("`{name:.60}` can't be the name of a variable"))
                    .with_help("use letters, digits and `_`, with no digit first; `inf` and `NaN` are numbers"));
            } else if names.feature(name).is_some() {
                return Err(mismatch(format!("there are two variables called `{name:.60}`")));
            }
            names.push(name);
        }
        Ok(Language { names: Arc::new(names), float: PhantomData })
    }

    /// The language with an [`Operator::custom`] too.
    ///
    /// # Errors
    /// It is a function of the other float type, or its name is taken.
    pub fn with_operator(mut self, operator: Operator) -> Result<Language<T>> {
        self.admit(operator).map(|()| self)
    }

    /// The names of the features, in order.
    pub fn variables(&self) -> &[String] {
        &self.names.variables
    }

    /// The operator that text calls by this name.
    pub fn operator(&self, name: &str) -> Option<Operator> {
        self.names.operator(name)
    }

    /// Reads infix text. `docs/expressions.md` has the grammar.
    ///
    /// # Errors
    /// The text is ill-formed or too large. The error has the line and the column.
    pub fn parse(&self, text: &str) -> Result<Expression<T>> {
        let mut language = self.clone();
        let tree = parse::parse(text, &mut language.names, T::TYPE)?;
        Ok(Expression { tree, language })
    }

    /// Parses stored text, whose variables are `stored`. Those of this language come first.
    #[cfg(feature = "serde")]
    pub(super) fn parse_stored(&self, text: &str, stored: &[String]) -> Result<Expression<T>> {
        let mut expression = Language::with_variables(stored)?;
        self.names.operators.iter().try_for_each(|&operator| expression.admit(operator))?;
        let (expression, mut language) = (expression.parse(text)?, self.clone());
        if !language.names.is_fixed {
            stored.iter().try_for_each(|name| language.names.feature_or_new(name).map(drop))?;
        }
        let mut builder = language.builder();
        let root = builder.copy(&expression, expression.root())?;
        builder.finish(root)
    }

    pub(super) fn admit(&mut self, operator: Operator) -> Result<()> {
        self.names.admit(operator, T::TYPE)
    }

    pub(super) fn import(&self, donor: &Expression<T>, part: Place) -> Result<Import> {
        if Arc::ptr_eq(&self.names, &donor.language.names) {
            return Ok(Import(None));
        }
        let (mut names, mut features) = (self.names.clone(), vec![0; donor.variables().len()]);
        for place in donor.tree.walk(part) {
            match donor.tree.entry(place).item() {
                Item::Variable(own) => {
                    features[own as usize] = names.feature_or_new(&donor.variables()[own as usize])?
                }
                Item::Operator(operator) => names.admit(operator, T::TYPE)?,
                Item::Constant(_) | Item::Link(_) => {}
            }
        }
        Ok(Import(Some((names, features))))
    }
}

impl<T> Language<T> {
    pub(super) fn has_the_variables_of(&self, other: &Language<T>) -> bool {
        Arc::ptr_eq(&self.names, &other.names) || self.names.variables == other.names.variables
    }
}

impl<T: Float> Default for Language<T> {
    fn default() -> Self {
        Language::new()
    }
}

impl<T> Clone for Language<T> {
    #[inline]
    fn clone(&self) -> Self {
        Language { names: self.names.clone(), float: PhantomData }
    }

    /// The count of a language that a population shares is not touched, so threads don't contend for it.
    #[inline]
    fn clone_from(&mut self, source: &Self) {
        if !Arc::ptr_eq(&self.names, &source.names) {
            self.names = source.names.clone();
        }
    }
}

impl<T> fmt::Debug for Language<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Names { variables, operators, .. } = &*self.names;
        f.debug_struct("Language").field("variables", variables).field("operators", operators).finish()
    }
}
