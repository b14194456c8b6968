//! Makes both kinds of DataFusion accumulator from the state of one group.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::common::ScalarValue;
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

    /// How many bytes a group grows by with each value.
    const BYTES_PER_VALUE: usize = 0;

    fn add(group: &mut Self::Group, value: Value<Self>);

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
    /// How many values the groups have taken since they were last emptied.
    values: usize,
}

impl<F: Fold> Groups<F> {
    pub(super) fn new(fold: F) -> Self {
        Self { fold, groups: Vec::new(), values: 0 }
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<F::Group> {
        let all = self.groups.len().max(1);
        let taken = emit_to.take_needed(&mut self.groups);
        self.values = (self.values as f64 * self.groups.len() as f64 / all as f64) as usize;
        taken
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
        let values = columns[0].as_primitive::<F::Input>();
        for (row, (&group, &value)) in groups.iter().zip(values.values()).enumerate() {
            if values.is_valid(row) && filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row)) {
                F::add(&mut self.groups[group], value);
                self.values += 1;
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, columns: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.groups.resize_with(group_count, Default::default);
        for (&group, saved) in groups.iter().zip(columns[0].as_list::<i32>().iter()) {
            if let Some(saved) = saved {
                F::merge(&mut self.groups[group], saved.as_primitive::<F::Input>().values());
                self.values += saved.len();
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
        self.groups.capacity() * size_of::<F::Group>() + self.values * F::BYTES_PER_VALUE
    }
}

/// An aggregate without GROUP BY.
#[derive(Debug)]
pub(super) struct Whole<F: Fold>(Groups<F>);

impl<F: Fold> Whole<F> {
    pub(super) fn new(fold: F) -> Self {
        Self(Groups { fold, groups: vec![F::Group::default()], values: 0 })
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
