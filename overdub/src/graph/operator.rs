//! Operators, and what every kind of them has in common.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use overdub_ir::{Primitive, Result};
use smallvec::SmallVec;

use super::Value;
use super::gradient::Pullbacks;
use super::lower::{Lowered, Lowering};
use super::types::{Form, Type, guarded, mismatch};

/// What a node computes from its inputs. It is cheap to clone, and serves any number of nodes and graphs.
///
/// It must give the same result for the same arguments, since a graph runs it only when they change.
///
/// | Made by | From | Lowers to | Has a gradient |
/// |---|---|---|---|
/// | [`new`](Self::new) | Any closure or function | A host call | No |
/// | [`function`](Self::function), [`program`](Self::program) | An annotated function, compiled | Its IR | Yes |
/// | [`array`](Self::array) | A closure on lazy arrays, compiled | Its loops | Yes |
#[derive(Clone)]
pub struct Operator {
    code: Arc<Code>,
    attributes: Option<Arc<[Attribute]>>,
}

type ShapeRule = dyn Fn(&[&[usize]]) -> Vec<usize> + Send + Sync;

struct Code {
    name: Box<str>,
    /// Those of the inputs, and then of the attributes.
    params: Vec<Type>,
    result: Type,
    body: Arc<dyn Body>,
    shape_rule: Option<Arc<ShapeRule>>,
    pullbacks: Pullbacks,
}

/// The constants of a formula have no names.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Attribute {
    name: Box<str>,
    value: Value,
}

/// One kind of operator. The arguments of each method are the inputs and then the attributes.
pub(super) trait Body: std::any::Any + Send + Sync {
    /// Computes the result. If the body [writes](Self::writes), `buffer` holds zeros of the result's shape. Otherwise it
    /// may hold an array to reuse.
    fn run(&self, arguments: &[&Value], buffer: &mut Option<Value>) -> Result<Value>;

    /// Whether it fills an array that it is given.
    fn writes(&self) -> bool {
        false
    }

    /// The form of the result, if the body can tell more than its signature does. The arguments' shapes are known.
    fn form(&self, _: &[Type]) -> Result<Option<Form>> {
        Ok(None)
    }

    /// Appends its IR, if it has any.
    fn emit(&self, _: &mut Lowering, _: &[Lowered], _result: &Type) -> Result<Option<Lowered>> {
        Ok(None)
    }

    /// The gradients of the `wanted` arguments, given that of the result, if it has a better way than through its IR.
    fn pull_back(&self, _: &[&Value], _wanted: &[usize], _seed: &Value) -> Option<Result<Vec<Value>>> {
        None
    }

    /// The same body on another processor, if it is compiled.
    #[cfg(feature = "cuda")]
    fn moved_to(&self, _: super::processor::Processor) -> Option<Arc<dyn Body>> {
        None
    }

    /// Its formula, if it is more than a call.
    fn formula(&self, _: &[String]) -> Option<String> {
        None
    }
}

impl Operator {
    pub(super) fn from_body(name: &str, params: Vec<Type>, result: Type, body: impl Body) -> Operator {
        let (body, pullbacks) = (Arc::new(body), Pullbacks::default());
        let code = Code { name: name.into(), params, result, body, shape_rule: None, pullbacks };
        Operator { code: Arc::new(code), attributes: None }
    }

    /// The name in formulas and errors.
    pub fn name(&self) -> &str {
        &self.code.name
    }

    /// The operator with an attribute, or with another value for it. Attributes are scalars, and go to the last
    /// parameters, in the order that they were first given.
    ///
    /// ```
    /// # use overdub::graph::{Graph, Operator};
    /// let (mut graph, scale) = (Graph::new(), Operator::new("scale", |x: f64, factor: f64| factor * x));
    /// let x = graph.input("x", 5.0)?;
    /// let tripled = graph.apply(&scale.with("factor", 3.0), [x])?;
    /// assert_eq!(graph.demand::<f64>(tripled)?, 15.0);
    /// # Ok::<(), overdub::Error>(())
    /// ```
    #[must_use]
    pub fn with(&self, name: &str, value: impl Primitive) -> Operator {
        let mut attributes = self.all_attributes().to_vec();
        let value = Value::from_literal(value.into());
        match attributes.iter_mut().find(|attribute| *attribute.name == *name) {
            Some(attribute) => attribute.value = value,
            None => attributes.push(Attribute { name: name.into(), value }),
        }
        Operator { code: self.code.clone(), attributes: Some(attributes.into()) }
    }

    /// The operator with a rule that gives the shape of its array from those of its arguments, in which a scalar has no
    /// axes. Without one, a `&mut` parameter has the shape of the first array argument.
    #[must_use]
    pub fn shaped(&self, rule: impl Fn(&[&[usize]]) -> Vec<usize> + Send + Sync + 'static) -> Operator {
        self.rebuilt(self.code.body.clone(), Some(Arc::new(rule)))
    }

    #[cfg(feature = "cuda")]
    pub(super) fn with_body(&self, body: Arc<dyn Body>) -> Operator {
        self.rebuilt(body, self.code.shape_rule.clone())
    }

    /// Another operator with this one's name, types and attributes.
    fn rebuilt(&self, body: Arc<dyn Body>, shape_rule: Option<Arc<ShapeRule>>) -> Operator {
        let (name, params, result) = (self.code.name.clone(), self.code.params.clone(), self.code.result.clone());
        let code = Code { name, params, result, body, shape_rule, pullbacks: Pullbacks::default() };
        Operator { code: Arc::new(code), attributes: self.attributes.clone() }
    }

    pub(super) fn with_constants(&self, constants: impl ExactSizeIterator<Item = Value>) -> Operator {
        let is_any = constants.len() > 0;
        let attributes = is_any.then(|| constants.map(|value| Attribute { name: "".into(), value }).collect());
        Operator { code: self.code.clone(), attributes }
    }

    #[inline]
    fn all_attributes(&self) -> &[Attribute] {
        self.attributes.as_deref().unwrap_or_default()
    }

    #[inline]
    pub(super) fn attributes(&self) -> impl Iterator<Item = &Value> {
        self.all_attributes().iter().map(|attribute| &attribute.value)
    }

    pub(super) fn has_attribute(&self, name: &str) -> bool {
        !name.is_empty() && self.all_attributes().iter().any(|attribute| *attribute.name == *name)
    }

    pub(super) fn result(&self) -> &Type {
        &self.code.result
    }

    pub(super) fn body(&self) -> &dyn Body {
        &*self.code.body
    }

    pub(super) fn pullbacks(&self) -> &Pullbacks {
        &self.code.pullbacks
    }

    /// The type of its result on inputs with these names and types.
    pub(super) fn infer<'a>(&'a self, inputs: impl Iterator<Item = (&'a str, Type)>) -> Result<Type> {
        let attributes = self.all_attributes().iter().map(|attribute| (&*attribute.name, attribute.value.ty()));
        let (names, types): (SmallVec<[&str; 4]>, SmallVec<[Type; 4]>) = inputs.chain(attributes).unzip();
        let Code { name, params, result, body, .. } = &*self.code;
        if types.len() != params.len() {
            let (count, attributes) = (params.len(), self.all_attributes().len());
            let help = format!("its inputs number {}, and its attributes {attributes}", types.len() - attributes);
            let plural = if count == 1 { "" } else { "s" };
            return Err(
                mismatch(format!("`{name}` takes {count} argument{plural}, not {}", types.len())).with_help(help)
            );
        }
        if let Some(place) = (0..types.len()).find(|&place| !types[place].agrees_with(&params[place])) {
            let (wanted, found) = (&params[place], &types[place]);
            let error = mismatch(format!("`{name}` takes {wanted}, but `{}` is {found}", names[place]));
            return Err(
                error.with_help("convert it in a node between them, or read it as its own type and `cast` the term")
            );
        }
        let Some(shapes) = types.iter().map(Type::shape).collect::<Option<SmallVec<[_; 4]>>>() else {
            return Ok(result.clone());
        };
        let form = guarded(|| match self.promised_shape(&shapes)? {
            Some(shape) => Ok(Some(Form::Array(Some(shape.into())))),
            None => body.form(&types),
        })?;
        Ok(Type { element: result.element, form: form.unwrap_or_else(|| result.form.clone()) })
    }

    fn promised_shape(&self, shapes: &[&[usize]]) -> Result<Option<Vec<usize>>> {
        let Code { name, params, result, body, shape_rule, .. } = &*self.code;
        match shape_rule {
            Some(_) if !matches!(result.form, Form::Array(_)) => {
                Err(mismatch(format!("`{name}` is `shaped`, but its result has a shape of its own")))
            }
            Some(rule) => Ok(Some(rule(shapes))),
            None if !body.writes() => Ok(None),
            None => match params.iter().position(|param| !param.is_scalar()) {
                Some(first) => Ok(Some(shapes[first].to_vec())),
                None => Err(mismatch(format!("`{name}` reads no array, so the one that it writes has no shape"))
                    .with_help("give it one with `shaped`")),
            },
        }
    }

    /// Computes its result. `spare` may hold an array to write it into.
    #[inline]
    pub(super) fn run(&self, arguments: &[&Value], spare: &mut Option<Value>) -> Result<Value> {
        guarded(|| match self.code.result.is_scalar() && self.code.shape_rule.is_none() {
            true => self.code.body.run(arguments, spare),
            false => self.run_for_array(arguments, spare),
        })
    }

    fn run_for_array(&self, arguments: &[&Value], spare: &mut Option<Value>) -> Result<Value> {
        let shapes: SmallVec<[&[usize]; 6]> = arguments.iter().map(|argument| argument.shape()).collect();
        let Some(shape) = self.promised_shape(&shapes)? else { return self.code.body.run(arguments, spare) };
        if self.code.body.writes() {
            *spare = Some(Value::blank(self.code.result.element, &shape, spare)?);
        }
        let value = self.code.body.run(arguments, spare)?;
        if value.shape() != shape {
            let message = format!("`{}` gave the shape {:?}, and not {shape:?}", self.name(), value.shape());
            return Err(mismatch(message).with_help("say its shape with `shaped`"));
        }
        Ok(value)
    }

    pub(super) fn formula<'a>(&self, inputs: impl Iterator<Item = &'a str>) -> String {
        let attributes = self.all_attributes().iter().map(|Attribute { name, value }| match &**name {
            "" => value.to_string(),
            _ => format!("{name} = {value}"),
        });
        let arguments: Vec<String> = inputs.map(String::from).chain(attributes).collect();
        self.code.body.formula(&arguments).unwrap_or_else(|| format!("{}({})", self.name(), arguments.join(", ")))
    }
}

/// Clones are equal, as long as their attributes have the same names and bits.
impl PartialEq for Operator {
    fn eq(&self, other: &Operator) -> bool {
        Arc::ptr_eq(&self.code, &other.code) && self.attributes == other.attributes
    }
}

impl Eq for Operator {}

impl Hash for Operator {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.code), &self.attributes).hash(state);
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let params: Vec<String> = self.code.params.iter().map(Type::to_string).collect();
        write!(f, "Operator({}({}) -> {})", self.name(), params.join(", "), self.code.result)
    }
}
