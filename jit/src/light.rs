//! Calls that take only scalars and slices and give only scalars. They allocate nothing.
//!
//! All of it is inlined into a typed caller, where the kinds of the arguments are constants. Checking them against the
//! entry's parameters then takes one comparison.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use overdub_ir::{Access, Argument, Datum, Literal, Scalar, Signature, Slice, SliceMut, Type};

use crate::runtime::view_words;

/// As many as a [`Kinds`] has room for.
const MOST_ARGUMENTS: usize = 15;
const WORDS: usize = 2 * MOST_ARGUMENTS;

/// A list of types, in a byte each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Kinds(u128);

impl Kinds {
    /// Adds a scalar, or with `access` a view of them.
    #[inline(always)]
    fn push(&mut self, scalar: Scalar, access: Option<Access>) {
        let form = access.map_or(1, |access| 2 + access as u8);
        self.0 = self.0 << 8 | u128::from(form << 6 | scalar as u8);
    }
}

/// The signature of an entry that can be called in this way.
pub(crate) struct LightSignature {
    params: Kinds,
    results: Box<[Scalar]>,
}

impl LightSignature {
    pub fn new(Signature { params, results }: &Signature) -> Option<LightSignature> {
        let mut kinds = Kinds::default();
        for param in params {
            match param {
                Type::View(element, access) => kinds.push(element.as_scalar()?, Some(*access)),
                _ => kinds.push(param.as_scalar()?, None),
            }
        }
        let results: Box<[Scalar]> = results.iter().map(Type::as_scalar).collect::<Option<_>>()?;
        (params.len() <= MOST_ARGUMENTS && results.len() <= WORDS).then_some(LightSignature { params: kinds, results })
    }

    #[inline(always)]
    pub fn takes(&self, arguments: &LightArguments<'_>) -> bool {
        arguments.count <= MOST_ARGUMENTS && arguments.kinds == self.params
    }

    /// # Safety
    /// A call of this signature has succeeded on `words`.
    #[inline(always)]
    pub unsafe fn results<'a>(&'a self, words: &'a LightWords) -> impl Iterator<Item = Literal> {
        // SAFETY: the call wrote a word for each result.
        self.results.iter().zip(&words.0).map(|(&ty, word)| Literal::from_bits(ty, unsafe { word.assume_init() }))
    }
}

/// Room for the arguments and results of one call.
pub struct LightWords([MaybeUninit<u64>; WORDS]);

impl Default for LightWords {
    #[inline(always)]
    fn default() -> LightWords {
        LightWords([MaybeUninit::uninit(); WORDS])
    }
}

impl LightWords {
    #[inline(always)]
    pub(crate) fn as_mut_ptr(&mut self) -> *mut u64 {
        self.0.as_mut_ptr().cast()
    }
}

/// The arguments of [`Executable::call_light`](crate::Executable::call_light), whose slices are borrowed for `'a`.
pub struct LightArguments<'a> {
    /// They are kept apart, so that the other fields can stay in registers.
    pub(crate) words: &'a mut LightWords,
    next_word: usize,
    count: usize,
    kinds: Kinds,
    slices: PhantomData<Argument<'a>>,
}

impl<'a> LightArguments<'a> {
    /// No arguments yet.
    #[inline(always)]
    pub fn new(words: &'a mut LightWords) -> Self {
        LightArguments { words, next_word: 0, count: 0, kinds: Kinds::default(), slices: PhantomData }
    }

    /// Adds a scalar.
    #[inline(always)]
    pub fn scalar(&mut self, scalar: Literal) {
        self.push(Some(scalar.ty()), None, [scalar.bits()]);
    }

    /// Adds a shared slice.
    #[inline(always)]
    pub fn slice(&mut self, slice: Slice<'a>) {
        self.push(slice.element().as_scalar(), Some(Access::Shared), view_words(slice.as_ptr(), slice.len()));
    }

    /// Adds a mutable slice.
    #[inline(always)]
    pub fn slice_mut(&mut self, mut slice: SliceMut<'a>) {
        let (element, len) = (slice.as_slice().element().as_scalar(), slice.as_slice().len());
        self.push(element, Some(Access::Mutable), view_words(slice.as_mut_ptr(), len));
    }

    /// Adds an argument of any kind.
    #[inline(always)]
    pub fn any(&mut self, argument: &'a mut Argument<'_>) {
        match argument {
            Argument::Value(Datum::Scalar(scalar)) => self.scalar(*scalar),
            Argument::Slice(slice) => self.slice(*slice),
            Argument::SliceMut(slice) => self.slice_mut(slice.reborrow()),
            _ => self.other(),
        }
    }

    /// Notes an argument of another kind, so that no entry takes the list.
    #[inline(always)]
    pub fn other(&mut self) {
        self.count = MOST_ARGUMENTS + 1;
    }

    #[inline(always)]
    fn push<const N: usize>(&mut self, scalar: Option<Scalar>, access: Option<Access>, words: [u64; N]) {
        let Some(scalar) = scalar.filter(|_| self.count < MOST_ARGUMENTS) else { return self.other() };
        self.kinds.push(scalar, access);
        self.words.0[self.next_word..][..N].copy_from_slice(&words.map(MaybeUninit::new));
        (self.count, self.next_word) = (self.count + 1, self.next_word + N);
    }
}
