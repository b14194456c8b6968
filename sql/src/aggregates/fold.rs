//! Makes each kind of DataFusion's accumulators from the state of one group.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;

use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use lagline_core::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, ListBuilder, PrimitiveBuilder,
};
use lagline_core::arrow::datatypes::{DataType, Field, FieldRef};

type Value<F> = <<F as Fold>::Input as ArrowPrimitiveType>::Native;

/// An aggregate's arithmetic. It sees no nulls.
pub(super) trait Fold: Clone + Debug + Send + Sync + 'static {
    type Input: ArrowPrimitiveType;
    type Group: Clone + Debug + Default + Send + Sync;

    /// The argument as [`Input`](Self::Input).
    fn input(&self, column: &ArrayRef) -> Result<ArrayRef> {
        Ok(column.clone())
    }

    fn add(group: &mut Self::Group, value: Value<Self>);

    /// Takes back a value that has left a moving window. Returns whether it could; if not, the group is made anew.
    fn remove(_group: &mut Self::Group, _value: Value<Self>) -> bool {
        false
    }

    /// What a group holds beside itself.
    fn heap_bytes(_group: &Self::Group) -> usize {
        0
    }

    /// The group as a list that [`merge`](Self::merge) takes, so that it can be spilled to disk.
    fn save(group: Self::Group) -> Vec<Value<Self>>;

    fn merge(group: &mut Self::Group, saved: &[Value<Self>]);

    /// One result for each group. It may reorder a group's values.
    fn finish(&self, groups: &mut [Self::Group]) -> Result<ArrayRef>;
}

/// The column that holds saved groups.
pub(super) fn state_fields(name: &str, input: &DataType) -> Vec<FieldRef> {
    vec![Arc::new(Field::new_list(format!("{name}[state]"), Field::new_list_field(input.clone(), true), true))]
}

#[derive(Debug)]
pub(super) struct Groups<F: Fold> {
    fold: F,
    groups: Vec<F::Group>,
    heap_bytes: usize,
}

impl<F: Fold> Groups<F> {
    pub(super) fn new(fold: F) -> Self {
        Self { fold, groups: Vec::new(), heap_bytes: 0 }
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<F::Group> {
        let taken = emit_to.take_needed(&mut self.groups);
        self.heap_bytes -= taken.iter().map(F::heap_bytes).sum::<usize>();
        taken
    }

    fn change(&mut self, group: usize, change: impl FnOnce(&mut F::Group)) {
        let group = &mut self.groups[group];
        self.heap_bytes -= F::heap_bytes(group);
        change(group);
        self.heap_bytes += F::heap_bytes(group);
    }
}

impl<F: Fold> GroupsAccumulator for Groups<F> {
    fn update_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize_with(group_count, Default::default);
        let values = self.fold.input(&columns[0])?;
        let values = values.as_primitive::<F::Input>();
        for (row, (&group, &value)) in groups.iter().zip(values.values()).enumerate() {
            if values.is_valid(row) && filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row)) {
                self.change(group, |group| F::add(group, value));
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, columns: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.groups.resize_with(group_count, Default::default);
        for (&group, saved) in groups.iter().zip(columns[0].as_list::<i32>().iter()) {
            if let Some(saved) = saved {
                self.change(group, |group| F::merge(group, saved.as_primitive::<F::Input>().values()));
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let mut groups = self.take(emit_to);
        self.fold.finish(&mut groups)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let mut lists = ListBuilder::new(PrimitiveBuilder::<F::Input>::new());
        for group in self.take(emit_to) {
            lists.values().append_slice(&F::save(group));
            lists.append(true);
        }
        Ok(vec![Arc::new(lists.finish())])
    }

    fn convert_to_state(&self, columns: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut each_alone, rows) = (Self::new(self.fold.clone()), columns[0].len());
        each_alone.update_batch(columns, &Vec::from_iter(0..rows), filter, rows)?;
        each_alone.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<F::Group>() + self.heap_bytes
    }
}

/// An aggregate without GROUP BY.
#[derive(Debug)]
pub(super) struct Whole<F: Fold>(Groups<F>);

impl<F: Fold> Whole<F> {
    pub(super) fn new(fold: F) -> Self {
        Self(Groups { fold, groups: vec![F::Group::default()], heap_bytes: 0 })
    }
}

impl<F: Fold> Accumulator for Whole<F> {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(columns, &vec![0; columns[0].len()], None, 1)
    }

    fn merge_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(columns, &vec![0; columns[0].len()], 1)
    }

    /// It keeps its values: a window asks for the result again after each row.
    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.0.fold.finish(&mut self.0.groups)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let saved = self.0.state(EmitTo::All)?;
        self.0.groups.push(F::Group::default());
        saved.iter().map(|column| ScalarValue::try_from_array(column, 0)).collect()
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

/// An aggregate over a window whose start moves.
#[derive(Debug)]
pub(super) struct Moving<F: Fold> {
    fold: F,
    values: VecDeque<Value<F>>,
    /// `None` once a value could not be taken back.
    group: Option<F::Group>,
}

impl<F: Fold> Moving<F> {
    pub(super) fn new(fold: F) -> Self {
        Self { fold, values: VecDeque::new(), group: None }
    }
}

impl<F: Fold> Accumulator for Moving<F> {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for value in self.fold.input(&columns[0])?.as_primitive::<F::Input>().iter().flatten() {
            self.values.push_back(value);
            self.group.iter_mut().for_each(|group| F::add(group, value));
        }
        Ok(())
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for value in self.values.drain(..columns[0].len() - columns[0].null_count()) {
            self.group.take_if(|group| !F::remove(group, value));
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let group = self.group.get_or_insert_with(|| {
            let mut group = F::Group::default();
            self.values.iter().for_each(|value| F::add(&mut group, *value));
            group
        });
        ScalarValue::try_from_array(&self.fold.finish(std::slice::from_mut(group))?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a moving window is not saved")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a moving window is not merged")
    }

    fn size(&self) -> usize {
        self.values.capacity() * size_of::<Value<F>>() + self.group.as_ref().map_or(0, F::heap_bytes)
    }
}
