//! The fields that a job declares for the records of one reject file.

use std::sync::Arc;

use crate::batch::RecordTypeId;
use crate::format::FileProfile;
use crate::hierarchy::fields::Shape;
use crate::hierarchy::record_types::RecordTypes;
use crate::hierarchy::tree::RecordType;
use crate::operator::SourceSpec;

#[derive(Clone)]
pub struct Shapes {
    /// These are shared and not copied, since a format may know a type by the address of its shape.
    types: Option<Arc<RecordTypes>>,
    /// For each type of `carry_forward`, the shape with the fields that later stages split off, where those are known.
    split: Vec<Option<Shape>>,
    profile: Arc<FileProfile>,
}

impl Shapes {
    pub fn new(source: &SourceSpec, profile: &Arc<FileProfile>) -> Shapes {
        let split = split_shapes(source, profile.shape.as_ref());
        Shapes { types: source.record_types().cloned(), split, profile: profile.clone() }
    }

    /// The shape of a type of record, if the job knows the type.
    pub fn of(&self, kind: RecordTypeId) -> Option<&Shape> {
        let layout = self.types.as_ref().and_then(|types| types.types.get(usize::from(kind)));
        let split = || self.split.get(usize::from(kind))?.as_ref();
        layout.map(|layout| &layout.shape).or_else(split).or(self.profile.shape.as_ref())
    }
}

/// Replaces the unsplit rest of `shape` with the fields that `carry_forward` or `column_import` makes of it.
fn split_shapes(source: &SourceSpec, shape: Option<&Shape>) -> Vec<Option<Shape>> {
    let Some((hierarchy, shape)) = source.hierarchy.as_ref().zip(shape) else { return Vec::new() };
    let Some(rest) = shape.specs.last().filter(|rest| rest.is_rest() && rest.at.is_none()) else { return Vec::new() };
    let split_shape = |record_type: &RecordType| {
        let first = hierarchy.first_split_field(record_type, shape)?;
        let mut split = shape.part(0..shape.specs.iter().position(|spec| spec.name == rest.name)?);
        split.specs.extend(record_type.split_fields.iter().cloned());
        split.positions.extend((first..).take(record_type.split_fields.len()).map(Some));
        Some(split)
    };
    hierarchy.types.iter().map(split_shape).collect()
}
