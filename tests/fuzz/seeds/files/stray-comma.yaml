apiVersion: v1
%ledn   i  
, sta}}
