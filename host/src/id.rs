//! The places of a plan's inputs, ports and nodes, as types that can't be mixed up.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

pub trait Id: Copy {
    fn at(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(usize);

        impl Id for $name {
            fn at(index: usize) -> Self {
                $name(index)
            }

            fn index(self) -> usize {
                self.0
            }
        }
    )*};
}

ids!(InputId NodeId PortId);

/// A value for each id of one kind.
#[derive(Clone)]
pub struct ById<I, T> {
    values: Vec<T>,
    id: PhantomData<I>,
}

impl<I: Id, T> ById<I, T> {
    pub fn next_id(&self) -> I {
        I::at(self.values.len())
    }

    pub fn push(&mut self, value: T) -> I {
        self.values.push(value);
        I::at(self.values.len() - 1)
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.values.get(id.index())
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + use<I, T> {
        (0..self.values.len()).map(I::at)
    }

    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.ids().zip(&self.values)
    }

    pub fn values(&self) -> std::slice::Iter<'_, T> {
        self.values.iter()
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    pub fn map<U>(&self, each: impl FnMut(&T) -> U) -> ById<I, U> {
        self.values.iter().map(each).collect()
    }
}

impl<I, T> Default for ById<I, T> {
    fn default() -> Self {
        ById::from_iter([])
    }
}

impl<I, T> FromIterator<T> for ById<I, T> {
    fn from_iter<V: IntoIterator<Item = T>>(values: V) -> Self {
        ById { values: values.into_iter().collect(), id: PhantomData }
    }
}

impl<I: Id, T> Index<I> for ById<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.values[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for ById<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.values[id.index()]
    }
}
